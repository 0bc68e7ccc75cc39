"""The manual's Python examples run, and its links lead somewhere."""

import doctest
import inspect
import re
import runpy

import pytest

import nearplane
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=page_id)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(EXAMPLE.findall(page.read_text()), start=1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)
    assert len(namespace) > 2


def test_examples_in_docstrings_print_what_they_show():
    modules = {inspect.getmodule(getattr(nearplane, name)) for name in nearplane.__all__}
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "render_api.py"))
    assert script["PAGE"].read_text() == script["render"](), "run docs/render_api.py"

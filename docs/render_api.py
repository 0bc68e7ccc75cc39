"""Write api.md from the signatures and docstrings: python docs/render_api.py"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

MODULES = ("neighbors", "svm", "linear_model", "diagnostics", "batch", "batch.cluster", "plot")
TOP_LEVEL = ("save", "load", "show_config")
PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

Estimators and `predict_file` can also be imported from `nearplane` itself. `help()` on any name
describes its parameters and fitted attributes. Every estimator also has scikit-learn's `get_params`
and `set_params`, and `score` if it predicts. This page is written by `python docs/render_api.py`.
"""


def signature(name: str, function: Any) -> str:
    full = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"
    ]
    return name + str(full.replace(parameters=parameters, return_annotation=full.empty))


def summary(value: Any) -> str:
    return re.sub(r"\s+", " ", (inspect.getdoc(value) or "").split("\n\n")[0])


def own_methods(kind: type) -> Iterator[tuple[str, Any]]:
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("nearplane"):
            yield name, method


def entry(name: str, value: Any) -> Iterator[str]:
    call = textwrap.fill(
        signature(name, value), 96, subsequent_indent="    ", break_on_hyphens=False
    )
    yield from (f"### {name}", "", "```", call, "```", "", summary(value), "")
    if inspect.isclass(value) and (methods := list(own_methods(value))):
        for method_name, method in methods:
            yield f"- `{signature(method_name, method)}`: {summary(method)}"
        yield ""


def render() -> str:
    lines = [INTRODUCTION]
    for path in ("nearplane", *(f"nearplane.{name}" for name in MODULES)):
        module = import_module(path)
        lines += [f"## {path}", ""]
        for name in TOP_LEVEL if path == "nearplane" else module.__all__:
            if callable(value := getattr(module, name)):
                lines += entry(name, value)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())

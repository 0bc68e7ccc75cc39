"""Imports point one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import nearplane
from tests.support import run_python

PACKAGE = Path(nearplane.__file__).parent
# A module may import from its own package and from those before it.
LAYERS = [
    {"_version", "_types", "_extras"},
    {"_threads", "_state"},
    {"_backend"},
    {"_validation", "_config", "_metrics"},
    {"_base", "_files", "_progress"},
    {"_tuning"},
    {"linear_model", "neighbors"},
    {"svm"},
    {"batch", "diagnostics"},
    {"plot"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                root, name, *_ = f"{prefix}{alias.name}.".split(".")
                if root == "nearplane" and name:
                    yield (
                        getattr(nearplane, name).__module__.split(".")[1]
                        if name in nearplane.__all__
                        else name
                    )


def test_no_import_points_upwards():
    upwards = [
        f"{path.relative_to(PACKAGE)} imports {imported}"
        for package in PACKAGE.glob("*")
        if package.stem not in ("__init__", "__main__")
        for path in (
            package.rglob("*.py") if package.is_dir() else PACKAGE.glob(f"{package.stem}.py")
        )
        for imported in imported_packages(path)
        if imported != package.stem and LEVEL[imported] >= LEVEL[package.stem]
    ]
    assert upwards == []


def test_the_package_can_be_listed_without_its_extras():
    code = """
        import pydoc, sys
        sys.modules.update(dict.fromkeys(["polars", "pyarrow", "matplotlib", "dask"]))
        from nearplane import *
        import nearplane
        print(SVC.__name__, "LinearSVC" in pydoc.render_doc(nearplane))
    """
    assert run_python(code).stdout == "SVC True\n"

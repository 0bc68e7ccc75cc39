"""Runs scikit-learn's own tests with our classes in place of its own.

    python -m tests.drop_in.swap_plugin [pytest options]

A test counts if its source, decorators included, names one of the classes and no private name.
"""

import ast
import inspect
import os
import re
import sys
import tempfile
from collections import Counter
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

SWAPPED = {
    "svm": ("SVC", "SVR", "LinearSVC"),
    "neighbors": ("KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "KDTree"),
    "linear_model": ("Perceptron", "LogisticRegression", "LinearRegression"),
}
TEST_MODULES = (
    "sklearn.svm.tests.test_svm",
    "sklearn.svm.tests.test_sparse",
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.linear_model.tests.test_perceptron",
    "sklearn.linear_model.tests.test_logistic",
    "sklearn.linear_model.tests.test_base",
)
NAMES = {name for names in SWAPPED.values() for name in names}
REQUIRED_SHARE = 0.85

outcomes = Counter()


def pytest_configure(config):
    for module, names in SWAPPED.items():
        theirs, ours = import_module(f"sklearn.{module}"), import_module(f"nearplane.{module}")
        for name in names:
            setattr(theirs, name, getattr(ours, name))


@cache
def _definitions(module):
    tree = ast.parse(inspect.getsource(module))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _counts(item):
    node = _definitions(item.module).get(item.originalname)
    names = set(re.findall(r"\b[A-Za-z_]\w*", ast.unparse(node))) if node else set()
    private = any(
        name.startswith("_") and name.strip("_") and not name.endswith("__") for name in names
    )
    return bool(names & NAMES) and not private


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if _counts(item)]
    # Some modules import a class from the private module that defines it.
    for module in {item.module for item in items}:
        for package, names in SWAPPED.items():
            for name in set(names) & set(vars(module)):
                setattr(module, name, getattr(import_module(f"nearplane.{package}"), name))


def pytest_runtest_logreport(report):
    if report.failed or (report.when == "call" and report.passed):
        outcomes[report.outcome] += 1


def pytest_sessionfinish(session):
    total = outcomes.total()
    share = outcomes["passed"] / max(total, 1)
    print(f"\n{outcomes['passed']} of {total} of scikit-learn's tests pass ({share:.1%}).")
    session.exitstatus = int(share < REQUIRED_SHARE)


if __name__ == "__main__":
    files = [find_spec(name).origin for name in TEST_MODULES]
    with tempfile.TemporaryDirectory() as folder:
        # An empty configuration, so that ours (warnings as errors) does not apply.
        settings = Path(folder, "pytest.ini")
        settings.write_text("[pytest]\n")
        options = ["-q", "--tb=line", "--disable-warnings", "-c", os.fspath(settings)]
        options += ["--confcutdir", str(Path(files[0]).parents[2])]
        sys.exit(pytest.main([*options, *files, *sys.argv[1:]], [sys.modules[__name__]]))

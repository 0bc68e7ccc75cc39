import pytest

from benchmarks.harness import role_of
from benchmarks.report import ratio_tables


def pytest_addoption(parser):
    parser.addoption(
        "--only",
        default="cpp,numba,numpy,peers",
        help="contestants to run: any of cpp, numba, numpy, peers, or a peer's name",
    )
    parser.addoption("--seconds", type=float, default=0.4, help="time to spend on each contestant")


def pytest_collection_modifyitems(config, items):
    wanted = set(config.getoption("--only").split(","))
    items[:] = [
        item
        for item in items
        if {(name := item.callspec.params["contestant"]), role_of(name)} & wanted
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    benchmarks = config._benchmarksession.benchmarks
    terminalreporter.write_line(ratio_tables(run.extra_info for run in benchmarks))

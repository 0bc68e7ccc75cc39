import sys

import numpy as np
import pytest

from nearplane import LinearRegression
from nearplane._validation import check_matrix
from tests.support import ROOT, run_python

pytestmark = [
    pytest.mark.resources,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

PRELUDE = f"""
import gc, resource, sys, warnings
sys.path.insert(0, {str(ROOT)!r})
import numpy as np
from tests.zoo import *
NO_CAP = resource.RLIM_INFINITY
def memory(field):
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
"""


def test_under_a_memory_cap_a_job_ends_or_raises_memory_error(cpp):
    code = """
warnings.simplefilter("ignore")
outcomes = set()
for name in ESTIMATOR_NAMES:
    specimen = Specimen(name, n_cols=40)
    expected = answers(*specimen.fitted(400))
    X, y, queries = specimen.problem(3000 if name.startswith("SV") else 20_000)
    for megabytes in (0, 2, 8):
        resource.setrlimit(resource.RLIMIT_AS, (memory(0) + (megabytes << 20), NO_CAP))
        try:
            answers(specimen.new().fit(X, y), queries[:200])
            outcome = "done"
        except MemoryError:
            outcome = "refused"
        resource.setrlimit(resource.RLIMIT_AS, (NO_CAP, NO_CAP))
        outcomes.add(outcome)
    assert_same_answers(answers(*specimen.fitted(400)), expected)
print(*sorted(outcomes))
"""
    # A fixed threshold makes malloc return large blocks at once, so the cap is what counts.
    result = run_python(PRELUDE + code, NEARPLANE_BACKEND="cpp", MALLOC_MMAP_THRESHOLD_="65536")
    assert "refused" in result.stdout


@pytest.mark.parametrize("name", ["LinearRegression", "LogisticRegression"])
def test_a_cap_that_leaves_blas_no_scratch_memory_raises_memory_error(cpp, name):
    code = f"""
X, y, _ = Specimen({name!r}, n_cols=200).problem(4000)
model = new_estimator({name!r})
for megabytes in (20, 50, 500):
    resource.setrlimit(resource.RLIMIT_AS, (memory(0) + (megabytes << 20), NO_CAP))
    try:
        print(model.fit(X, y).score(X, y) > 0.8)
    except MemoryError:
        print("refused")
"""
    outcomes = run_python(PRELUDE + code, NEARPLANE_BACKEND="cpp").stdout.split()
    assert outcomes[-1] == "True"


def test_a_thousand_rounds_leak_nothing(cpp):
    code = """
for name in ("KNeighborsClassifier", "SVC", "SVR", "Perceptron", "LogisticRegression", "Ridge"):
    X, y, queries = Specimen(name).problem()
    model = new_estimator(name)
    def usage_after(rounds):
        for _ in range(rounds):
            answers(model.fit(X, y), queries)
        gc.collect()
        return np.array([memory(1), sys.getallocatedblocks(), sys.getrefcount(X)])
    before = usage_after(200)
    growth = usage_after(1000) - before
    assert (growth <= [256 << 10, 500, 0]).all(), (name, growth)
print("steady")
"""
    assert run_python(PRELUDE + code, NEARPLANE_BACKEND="cpp").stdout == "steady\n"


def test_arrays_of_more_than_two_billion_elements(cpp):
    # Untouched zero pages take no memory, so only the rows written here are real.
    try:
        X = np.zeros((2**26 + 64, 32), np.float32)
    except MemoryError:
        pytest.skip("the system will not reserve 8 GiB")
    coef, y = np.arange(32.0), np.zeros(len(X))
    X[-64:] = np.random.default_rng(0).integers(-9, 9, size=(64, 32))
    y[-64:] = X[-64:] @ coef
    assert X[:-64].size == 2**31

    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-6)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN, in column 31"):
        check_matrix(X)

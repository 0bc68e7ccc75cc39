import pytest
from sklearn.utils.estimator_checks import check_estimator

from tests.zoo import ESTIMATOR_NAMES, new_estimator

# For these a weight scales a vote or a step, which is not the same as repeating the row.
WEIGHT_IS_NOT_REPETITION = ("KNeighbors", "NearestPrototype", "Perceptron")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_scikit_learns_checks_pass(name):
    exempt = "sample_weight_equivalence" if name.startswith(WEIGHT_IS_NOT_REPETITION) else "-"
    results = check_estimator(new_estimator(name), on_fail=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed" and exempt not in result["check_name"]
    }
    assert len(results) > 30
    assert not failures

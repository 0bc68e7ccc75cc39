import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from nearplane.linear_model import LogisticRegression
from tests.linear_model.margin_support import labelled_problem
from tests.support import shared_file


def test_heart_disease_table(backend):
    reference = json.loads(shared_file("reference/esl_saheart.json").read_text())
    rows = list(csv.DictReader(shared_file("reference/esl_saheart.csv").read_text().splitlines()))
    coded = {"Present": 1, "Absent": 0}
    X = [[float(coded.get(row[t], row[t])) for t in reference["terms"][1:]] for row in rows]
    summary = LogisticRegression(C=np.inf).fit(X, [int(row["chd"]) for row in rows]).summary()
    assert summary.coef.round(3).tolist() == reference["published"]["table_4_2"]["coef"]
    assert_allclose(summary.coef, reference["recomputed"]["coef"], rtol=1e-8)


def test_contingency_table_has_woolfs_standard_errors(backend):
    counts = np.array([[30.0, 12, 7], [9, 25, 14]])
    X, y = np.repeat([[0], [1]], 3, axis=0), np.tile(list("abc"), 2)
    summary = LogisticRegression(C=np.inf).fit(X, y, counts.ravel()).summary()
    odds, variances = np.log(counts[:, 1:] / counts[:, :1]), 1 / counts[:, 1:] + 1 / counts[:, :1]
    assert summary.outputs == ("b against a", "c against a")
    assert_allclose(summary.coef, np.column_stack([odds[0], odds[1] - odds[0]]), rtol=1e-8)
    assert_allclose(summary.std_error**2, np.column_stack([variances[0], variances.sum(0)]), 1e-4)
    likelihood = np.sum(counts * np.log(counts / counts.sum(axis=1, keepdims=True)))
    assert summary.statistics["AIC"] == pytest.approx(8 - 2 * likelihood)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_rows", [300, 50_000])
def test_standard_errors_invert_the_information(n_rows, fit_intercept):
    X, y = labelled_problem(n_rows, 4, 2)
    X += 3
    model = LogisticRegression(C=np.inf, fit_intercept=fit_intercept).fit(X, y)
    Z = np.column_stack([np.ones(n_rows), X]) if fit_intercept else X
    information = Z.T * model.predict_proba(X).prod(axis=1) @ Z
    assert_allclose(model.summary().std_error ** 2, np.linalg.inv(information).diagonal(), 1e-4)


def one_sided_category():
    X, y = labelled_problem(20_000, 3, 2)
    return np.column_stack([X, (np.arange(len(y)) < 9) & (y == 1)]), y


@pytest.mark.parametrize(
    ("data", "least_accuracy"),
    [
        (lambda: ([[-2], [-1], [1], [2]], [0, 0, 1, 1]), 1),
        (lambda: labelled_problem(30, 1200, 3), 1),
        (lambda: ([[-1], [0], [0], [1]], [0, 0, 1, 1]), 0.75),
        (lambda: load_iris(return_X_y=True), 0.98),
        (one_sided_category, 0.6),
    ],
)
def test_separation_is_named_and_has_no_standard_errors(backend, data, least_accuracy):
    X, y = data()
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) >= least_accuracy
    assert model.n_iter_[0] < 40
    with pytest.raises(ValueError, match="separation"):
        model.summary()


def test_a_far_outlier_is_not_separation():
    X, y = labelled_problem(200, 2, 2)
    expected = LogisticRegression(C=np.inf).fit(X, y).coef_
    model = LogisticRegression(C=np.inf).fit(np.vstack([X, 1e7 * expected]), np.append(y, 1))
    assert_allclose(model.coef_, expected, rtol=1e-6)


def test_penalised_and_collinear_fits_have_no_standard_errors():
    X, y = labelled_problem(200, 2, 2)
    with pytest.raises(ValueError, match="penalised"):
        LogisticRegression().fit(X, y).summary()
    doubled = LogisticRegression(C=np.inf).fit(X[:, [0, 1, 1]], y)
    expected = LogisticRegression(C=np.inf).fit(X, y).coef_[:, [0, 1, 1]] / [1, 2, 2]
    assert_allclose(doubled.coef_, expected, rtol=1e-2)
    with pytest.raises(ValueError, match="collinear"):
        doubled.summary()

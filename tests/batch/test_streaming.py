import numpy as np
import pytest

from nearplane import LeastSquaresClassifier, LinearRegression, Ridge
from nearplane.batch import fit_file
from nearplane.batch._training import rows
from tests.batch.tables import matrix_of, people, predicted, predicted_numbers


@pytest.fixture
def passes(monkeypatch):
    """Counts the passes over a training table."""
    calls, read = [], rows.TrainingTable.read
    monkeypatch.setattr(rows.TrainingTable, "read", lambda *a: calls.append(1) or read(*a))
    return calls


@pytest.fixture
def table():
    """Sorted, so that cities and classes turn up late, with gaps in some blocks only."""
    table = people(150).sort_values(["label", "city"])
    table["id"] = "p" + table["id"]
    table["income"] += 1e9
    table.loc[table.index[60:90:3], ["age", "income"]] = None
    table.to_csv("train.csv", index=False)
    return table


def with_ones(X):
    return np.c_[X, np.ones(len(X))]


def test_least_squares_takes_one_pass(table, passes, small_blocks, backend):
    model = fit_file(LinearRegression(), "train.csv", target="spend", drop="label")
    X = with_ones(matrix_of(table))
    expected = X @ np.linalg.lstsq(X, table["spend"], rcond=1e-10)[0]
    np.testing.assert_allclose(predicted_numbers(model, "train.csv"), expected, rtol=1e-8)
    assert (len(passes), model.estimator.rank_) == (1, 5)


def test_ridge_penalises_standardised_columns(table, passes, small_blocks):
    model = fit_file(Ridge(alpha=30), "train.csv", target="spend", drop="label")
    X = matrix_of(table)
    X -= X.mean(axis=0)
    coef = np.linalg.solve(X.T @ X + 30 * np.eye(6), X.T @ table["spend"])
    np.testing.assert_allclose(model.estimator.coef_, coef, rtol=1e-8)
    assert len(passes) == 1


def test_classes_may_turn_up_late(table, passes, small_blocks):
    model = fit_file(LeastSquaresClassifier(), "train.csv", target="label", drop="spend")
    X = with_ones(matrix_of(table))
    fitted = X @ np.linalg.lstsq(X, 1.0 * (table["label"] == "yes"), rcond=1e-10)[0]
    assert predicted(model, "train.csv")[1:] == [["yes" if f > 0.5 else "no"] for f in fitted]
    assert len(passes) == 1


def test_more_values_than_are_kept_take_a_second_pass(table, passes):
    options = {"target": "spend", "drop": "label", "max_categories": 1}
    model = fit_file(LinearRegression(), "train.csv", **options)
    X = with_ones(np.c_[matrix_of(table)[:, :3], table["city"] == table["city"].mode()[0]])
    expected = X @ np.linalg.lstsq(X, table["spend"])[0]
    np.testing.assert_allclose(predicted_numbers(model, "train.csv"), expected, rtol=1e-8)
    assert len(passes) == 2


@pytest.mark.parametrize("first_filled_row", [1, 100])
def test_a_constant_column_with_gaps_is_no_feature(first_filled_row, passes, small_blocks):
    table = people(150)[["age", "spend"]].assign(flag=np.nan)
    table.loc[first_filled_row::3, "flag"] = 0.1
    table.to_csv("train.csv", index=False)
    model = fit_file(LinearRegression(), "train.csv", target="spend")
    slope = np.polyfit(table["age"], table["spend"], 1)[0]
    np.testing.assert_allclose(model.estimator.coef_, [slope, 0], atol=1e-12)
    assert len(passes) == (1 if first_filled_row == 1 else 2)

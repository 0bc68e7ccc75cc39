"""Our estimators inside scikit-learn's tools."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.zoo import ESTIMATOR_NAMES, new_estimator

PREDICTORS = [name for name in ESTIMATOR_NAMES if hasattr(new_estimator(name), "predict")]
CLASSIFIERS = [name for name in PREDICTORS if is_classifier(new_estimator(name))]


def easy_problem(name):
    rng = np.random.default_rng(0)
    side = np.arange(120) % 2
    X = rng.normal(size=(120, 2)) * 0.3 + side[:, None] * 3
    return X, np.array(["no", "yes"])[side] if name in CLASSIFIERS else side * 2.0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", PREDICTORS)
def test_pipeline_on_a_frame(name, frame):
    X, y = easy_problem(name)
    table = frame({"u": X[:, 0], "v": X[:, 1]})
    scaler = StandardScaler().set_output(transform=frame.__module__.split(".")[0])
    pipeline = clone(make_pipeline(scaler, new_estimator(name))).fit(table, y)
    scaled = pipeline[0].transform(table)
    assert list(pipeline[-1].feature_names_in_) == list(scaled.columns)
    assert pipeline.score(table, y) > 0.9
    with pytest.raises(ValueError, match="same order"):
        pipeline[-1].predict(scaled[list(scaled.columns)[::-1]])


def test_grid_search_in_two_processes_matches_one():
    for names in (CLASSIFIERS, [name for name in PREDICTORS if name not in CLASSIFIERS]):
        X, y = easy_problem(names[0])
        models = [new_estimator(name) for name in names]
        pipeline = make_pipeline(StandardScaler(), models[0])
        grid = {pipeline.steps[-1][0]: models}
        search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise").fit(X, y)
        expected = [
            cross_val_score(make_pipeline(StandardScaler(), m), X, y, cv=3).mean() for m in models
        ]
        np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_calibration(name):
    X, y = easy_problem(name)
    model = CalibratedClassifierCV(new_estimator(name), cv=3).fit(X, y)
    assert ((model.predict_proba(X)[:, 1] > 0.5) == (y == "yes")).all()


@pytest.mark.parametrize("name", PREDICTORS)
def test_bagging(name):
    X, y = easy_problem(name)
    bagging = BaggingClassifier if name in CLASSIFIERS else BaggingRegressor
    assert bagging(new_estimator(name), n_estimators=3, random_state=0).fit(X, y).score(X, y) > 0.9

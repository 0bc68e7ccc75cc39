import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import nearplane
from nearplane import SVC, KNeighborsClassifier, KNeighborsRegressor, LogisticRegression
from nearplane.batch import evaluate_file, fit_file
from nearplane.batch._training import tuning
from tests.batch.tables import matrix_of, people, predicted, predicted_numbers, write


def fit(estimator, table, **options):
    table.to_csv("train.csv", index=False)
    return fit_file(estimator, "train.csv", **{"target": "label", **options})


def test_missing_cells_and_unseen_categories(any_blocks, backend):
    train, test = people().drop(columns="label"), people(20, seed=1)
    train.loc[::7, "age"] = train.loc[3::9, "city"] = None
    test.loc[:3, "income"] = None
    test.loc[5:6, "city"] = "Oslo"
    model = fit(KNeighborsRegressor(weights="distance"), train, target="spend", drop="id")
    spellings = test.astype({"income": object})
    spellings.loc[:3, "income"] = ["", "NA", " NaN ", "NULL"]
    spellings.to_csv("test.csv", index=False)

    expected = KNeighborsRegressor(weights="distance").fit(matrix_of(train), train["spend"])
    expected = expected.predict(matrix_of(test, train))
    np.testing.assert_allclose(predicted_numbers(model, "test.csv"), expected)
    np.testing.assert_allclose(model.predict(test), expected)
    np.testing.assert_allclose(model.predict(pl.from_pandas(test)[:, ::-1]), expected)
    report = nearplane.predict_file(model, "test.csv", "out.csv")
    assert (report.n_rows, report.imputed, report.unseen) == (20, {"income": 4}, {"city": 2})
    assert report.unseen_examples == {"city": ["Oslo"]}
    assert "Filled 9 missing cells with the usual value: 9 in 'age'." in model.notes


def test_an_empty_category_that_training_never_had_becomes_the_commonest():
    train = pd.DataFrame({"kind": ["a", "b c", "b c", "d"], "label": [1, 2, 2, 3]})
    model = fit(KNeighborsClassifier(1), train)
    path = write("test.csv", "id,kind\n1,\n2, \n3,b\xa0c\n4,d\n")
    assert predicted(model, path)[1:] == [["2"], ["2"], ["2"], ["3"]]
    report = nearplane.predict_file(model, path, "out.csv")
    assert (report.imputed, report.unseen) == ({"kind": 2}, {})


def test_the_preprocessing_is_saved_with_the_model():
    train = people().drop(columns="spend")
    train.loc[0, "age"] = -999
    model = fit(SVC(), train, drop="id", missing="-999")
    nearplane.save(model, "m.npl")
    train.loc[0, "age"] = None
    expected = SVC().fit(matrix_of(train), train["label"]).decision_function(matrix_of(train))
    for copy in ("m.npl", pickle.loads(pickle.dumps(model))):
        scores = predicted_numbers(copy, "train.csv", scores=True)
        np.testing.assert_allclose(scores, expected, atol=2e-3)  # The solver's tolerance.


def test_hamming_gets_integer_codes_and_raw_numbers():
    train = pd.DataFrame({"a": list("xyz"), "b": list("ppq"), "n": [1, 50, 9], "label": [1, 2, 3]})
    model = fit(KNeighborsClassifier(1, metric="hamming"), train)
    assert model.estimator.n_features_in_ == 3
    path = write("test.csv", "a,b,n\ny,p,1000\nnew,q,2\nx,q,1\n")
    assert predicted(model, path)[1:] == [["2"], ["3"], ["1"]]


def test_labels_come_out_as_they_went_in():
    labels = ["007", "7", "NA", "null", "1.10", "1.1", "a,b", "9007199254740993", "7,000"]
    model = fit(KNeighborsClassifier(1), pd.DataFrame({"x": range(9), "label": labels}))
    assert predicted(model, "train.csv")[1:] == [[label] for label in labels]


@pytest.mark.parametrize(
    ("labels", "n_classes"),
    [
        (["0", "1", "NA"], 2),
        (["-1", "+1", "?"], 2),
        (["007", "042", "NA"], 3),
        (["EU", "1", "NA"], 3),
    ],
)
def test_a_mark_is_a_missing_label_only_among_numbers(labels, n_classes):
    model = fit(
        KNeighborsClassifier(1), pd.DataFrame({"x": range(3), "label": labels}), missing="?"
    )
    assert sorted(model.labels) == sorted(labels[:n_classes])
    result = evaluate_file(model, "train.csv")
    assert (result["rows"], result["accuracy"]) == (n_classes, 1)


def test_a_frame_may_hold_anything_in_the_columns_that_are_not_used():
    table = people().drop(columns="spend")
    model = fit(LogisticRegression(), table, drop="id")
    expected = model.estimator.predict_proba(matrix_of(table))
    np.testing.assert_allclose(model.predict_proba(table.assign(id=[1, "a", {}] * 20)), expected)
    np.testing.assert_allclose(model.predict_proba(table.to_numpy()), expected)
    assert model.predict(table[:0]).shape == (0,)
    with pytest.raises(ValueError, match="a data frame or a dense matrix"):
        model.predict([1, 2, 3])


def test_classes_are_in_numeric_order_and_weighted_by_name():
    train = pd.DataFrame({"x": [0, 0, 0], "label": [10, 9, 9]})
    model = fit(KNeighborsClassifier(3, class_weight={10: 6}), train)
    assert predicted(model, "train.csv", probabilities=True)[:2] == [
        ["prediction", "probability_9", "probability_10"],
        ["10", "0.25", "0.75"],
    ]
    with pytest.raises(ValueError, match="class_weight names 11"):
        fit(KNeighborsClassifier(3, class_weight={11: 6}), train)


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (["1"] * 200 + ["x"], 202),
        (["x"] + ["1"] * 200, 2),
        (["?"] * 200 + ["1", "2", "3"], 2),
        ([""] * 200 + ["1", "2", "x"], 204),
        ([f"{n} cm" for n in range(30)], 2),
        ([f"${n},000" for n in range(1, 30)], 2),
    ],
)
def test_a_stray_cell_never_makes_a_category(cells, line, any_blocks):
    train = pd.DataFrame({"a": cells, "b": 1, "label": np.arange(len(cells)) % 2})
    with pytest.raises(ValueError, match=f"line {line}, column 'a': .* is not a number"):
        fit(LogisticRegression(), train)
    assert fit(LogisticRegression(), train, categorical="a").schema.n_numbers == 1


def test_what_cannot_be_learned_from_is_left_out_and_reported(any_blocks):
    train = people().drop(columns="spend").assign(id=lambda t: "p" + t["id"], blank=None)
    train.loc[[4, 9], "label"] = None
    model = fit(LogisticRegression(), train)
    assert model.schema.names == ["age", "height cm", "income", "city"]
    notes = " ".join(model.notes)
    for note in ("58 rows", "'blank': no values", "'id': no value repeats", "train.csv, line 6"):
        assert note in notes
    labelled = train.dropna(subset="label")
    expected = LogisticRegression().fit(matrix_of(labelled), labelled["label"])
    np.testing.assert_allclose(model.estimator.coef_, expected.coef_, atol=1e-6)


def test_a_number_that_is_named_like_an_identifier_is_pointed_out():
    model = fit(LogisticRegression(), people().rename(columns={"spend": "paid"}))
    assert "If 'id' only names the rows, leave it out with --drop." in model.notes


def test_many_categories_are_sparse_and_capped():
    codes = np.r_[np.arange(1800) % 600, np.arange(600, 700).repeat(2)]
    train = pd.DataFrame({"zip": [f"z{code}" for code in codes], "label": codes % 2})
    model = fit(LogisticRegression(), train, max_categories=600)
    assert (model.coding.is_sparse, model.estimator.n_features_in_) == (True, 600)
    np.testing.assert_array_equal(predicted_numbers(model, "train.csv")[:1800], codes[:1800] % 2)


def test_scaling_keeps_the_digits_of_extreme_columns(small_blocks):
    z = np.random.default_rng(0).normal(size=100).round(2)
    columns = {"time": 1.7e9 + z, "huge": z * 1e200, "tiny": z * 1e-200, "constant": 0.1}
    model = fit(LogisticRegression(), pd.DataFrame({**columns, "label": z > 0}))
    np.testing.assert_allclose(
        model.coding.scale, [*z.std() * np.array([1, 1e200, 1e-200]), 1], 1e-6
    )


def test_a_table_without_a_header():
    table = people().drop(columns="spend")
    table.to_csv("train.csv", index=False, header=False)
    table.drop(columns="label").to_csv("test.csv", index=False, header=False)
    model = fit_file(LogisticRegression(), "train.csv", target=-1, drop=0, header=False)
    expected = LogisticRegression().fit(matrix_of(table), table["label"]).predict(matrix_of(table))
    for path in ("train.csv", "test.csv"):
        assert predicted(model, path)[1:] == [[label] for label in expected]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (people(), {"target": "spend"}, "use a regressor"),
        (people(), {"target": "nope"}, "no column 'nope'. Its columns are 'id', 'age'"),
        (people(), {"target": None}, "--target"),
        (people(), {"drop": "nope"}, "no column 'nope'"),
        (people().assign(label="yes"), {}, "'label' has only one class, 'yes'"),
        (people()[:0], {}, "no row with a value in 'label'"),
        (people()[["label"]], {}, "no column to learn from"),
        (people()[["age", "age", "label"]], {}, "more than one column named 'age'"),
    ],
)
def test_a_table_that_cannot_be_fitted_says_why(table, options, message):
    with pytest.raises(ValueError, match=message):
        fit(LogisticRegression(), table, **options)


@pytest.mark.parametrize(
    ("estimator", "grid", "shares_work"),
    [
        (KNeighborsClassifier(p=1), {"n_neighbors": [1, 3, 9, 15]}, True),
        (
            KNeighborsClassifier(),
            {"n_neighbors": [1, 9], "weights": ["uniform", "distance"]},
            False,
        ),
        (SVC(tol=1e-6), {"C": [0.01, 1, 30], "gamma": [0.03, 5]}, True),
        (LogisticRegression(), {"C": [1e-4, 1]}, False),
    ],
)
def test_tuning_agrees_with_a_grid_search(estimator, grid, shares_work):
    table = people(100).drop(columns=["id", "spend"])
    model = fit(estimator, table, tune=grid)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(estimator, grid, cv=folds).fit(matrix_of(table), table["label"])
    assert model.estimator.get_params() == search.best_estimator_.get_params()
    assert f"accuracy of {search.best_score_:.4f}" in model.notes[-1]
    assert (tuning._shared_search(estimator, grid, {}) is not None) == shares_work

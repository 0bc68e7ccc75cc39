import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearplane
from nearplane import SVC, KNeighborsClassifier, KNeighborsRegressor, LogisticRegression
from nearplane.batch import _coding, evaluate_file, predict_file
from tests.batch.tables import Echo, predicted, predicted_numbers, write
from tests.support import base_problem

X, y, _ = base_problem()
FRAME = pd.DataFrame(X, columns=["u", "v"])
THREE = np.array(["a", "b", "c"])[np.arange(80) % 3]


@pytest.fixture
def data():
    FRAME.to_csv("data.csv", index=False)
    return "data.csv"


def test_columns_are_selected_by_name():
    model = LogisticRegression().fit(FRAME, y)
    nearplane.save(model, "m.npl")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(FRAME[["v", "u"]])
    FRAME[["v", "u"]].to_csv("swapped.csv", index=False)
    np.testing.assert_array_equal(predicted_numbers("m.npl", "swapped.csv"), model.predict(FRAME))
    with pytest.raises(ValueError, match="no column 'v'"):
        predicted("m.npl", write("lacking.csv", "u,w\n1,2\n"))


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.parquet"])
def test_ids_come_out_verbatim_and_in_order(name, any_blocks):
    ids = ["007", "NA", "9007199254740993", "", "1e3"] * 30
    path = write("x.csv", "id,x\n" + "".join(f"{id},{row}\n" for row, id in enumerate(ids)))
    predict_file(Echo(["x"]), path, name, keep="id")
    if name.endswith("parquet"):
        expected = [(id or None, row) for row, id in enumerate(ids)]
        assert pl.read_parquet(name).rows() == expected
        return
    content = gzip.decompress(Path(name).read_bytes()) if "gz" in name else Path(name).read_bytes()
    expected = "id,prediction\n" + "".join(f"{id},{row}.0\n" for row, id in enumerate(ids))
    assert content.decode() == expected.replace(",", "\t" if "TSV" in name else ",")


def test_text_that_a_spreadsheet_would_run_stays_text():
    formulas = ["=1+1", " =A1", "+SUM(A1)", "-2+cmd|' /C x'!A0", "@SUM(1)", '\t=HYPERLINK("a")']
    others = ["-5", "+1", "-1.5e+10", "-Ab_3", "@ann", "+1 (555) 010-0199", "+/-", "=", "a=b", ""]
    table = pd.DataFrame({"id": formulas + others, "x": -1})
    table.to_csv("x.csv", index=False)
    expected = ["'" + cell for cell in formulas] + others
    assert predicted(Echo(["x"]), "x.csv", keep="id")[1:] == [[cell, "-1.0"] for cell in expected]
    report = predict_file(Echo(["x"]), "x.csv", "out.tsv", keep="id")
    assert (report.n_formulas, "--allow-formulas" in report.notes()[0]) == (6, True)

    rows = predicted(Echo(["x"]), "x.csv", keep="id", allow_formulas=True)
    assert [row[0] for row in rows[1:]] == formulas + others
    predict_file(Echo(["x"]), "x.csv", "out.parquet", keep="id")
    assert pl.read_parquet("out.parquet")["id"].fill_null("").to_list() == formulas + others
    model = KNeighborsClassifier(1).fit([[-1], [9]], ["=A1", "b"])
    assert predicted(model, write("x.csv", "-1\n"))[1] == ["'=A1"]


def test_a_feature_can_be_kept_as_it_was_written():
    assert predicted(Echo(["x"]), write("x.csv", "x\n007\n"), keep="x")[1] == ["007", "7.0"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_no_rows_give_a_header(name):
    model = LogisticRegression().fit(FRAME, y)
    predict_file(model, write("x.csv", "id,u,v\n"), name, keep="id", scores=True)
    result = pl.read_csv(name) if "csv" in name else pl.read_parquet(name)
    assert (result.columns, result.height) == (["id", "prediction", "score"], 0)


def test_probabilities_and_scores_are_named_by_class(data, monkeypatch):
    monkeypatch.setattr(_coding, "_MATRIX_BYTES", 1000)
    model = SVC(probability=True, random_state=0, decision_function_shape="ovo").fit(X, THREE)
    predict_file(model, data, "out.parquet", probabilities=True, scores=True)
    result = pl.read_parquet("out.parquet")
    assert result.columns[1:4] == ["probability_a", "probability_b", "probability_c"]
    assert result.columns[4:] == ["score_a_vs_b", "score_a_vs_c", "score_b_vs_c"]
    assert result["prediction"].to_list() == list(model.predict(X))
    expected = np.c_[model.predict_proba(X), model.decision_function(X)]
    np.testing.assert_allclose(result[:, 1:].to_numpy(), expected, atol=1e-6)


def test_several_outputs(data):
    model = KNeighborsClassifier(1).fit(X, np.c_[y, 5 - y])
    header, first, *_ = predicted(model, data, probabilities=True)
    assert header[:3] == ["prediction_0", "prediction_1", "probability_0_0"]
    assert first[:2] == [str(y[0]), str(5 - y[0])]


def test_any_estimator_with_the_usual_interface_serves(data):
    model = make_pipeline(StandardScaler(), SVC()).fit(FRAME, THREE.astype(object))
    assert predicted(model, data)[1:] == [[label] for label in model.predict(FRAME)]


@pytest.mark.parametrize(
    ("model", "destination", "options", "message"),
    [
        (SVC(), "out.csv", {}, "not fitted"),
        (nearplane.NearestNeighbors(), "out.csv", {}, "not a classifier or a regressor"),
        (lambda: SVC().fit(X, y), "out.csv", {"probabilities": True}, "probability=True"),
        (Echo(2), "out.csv", {"scores": True}, "no scores"),
        (Echo(["u"]), "out.csv", {"keep": "prediction"}, "Cannot keep 'prediction'"),
        (Echo(["u"]), "out" + os.sep, {}, "names a folder"),
        (Echo(["u"]), "out.xlsx", {}, "Cannot write .xlsx"),
        (Echo(["u"]), "./x.csv", {}, "would replace the input"),
    ],
)
def test_an_impossible_request_writes_nothing(model, destination, options, message):
    path = write("x.csv", "u,prediction\n1,2\n")
    with pytest.raises(ValueError, match=message):
        predict_file(model() if callable(model) else model, path, destination, **options)
    assert os.listdir() == ["x.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_bad_row_leaves_the_existing_output_alone(name, small_blocks):
    write(name, "precious")
    with pytest.raises(ValueError, match="line 1002"):
        predict_file(Echo(["x"]), write("x.csv", "x\n" + "1\n" * 1000 + "oops\n"), name)
    assert (sorted(os.listdir()), Path(name).read_text()) == ([name, "x.csv"], "precious")


def test_classification_measures_match_scikit_learn(small_blocks):
    model = KNeighborsClassifier().fit(FRAME, THREE)
    answers = THREE.copy()
    answers[:3] = ["", "d", "d"]
    FRAME.assign(truth=answers).to_csv("test.csv", index=False)
    result = evaluate_file(model, "test.csv", target="truth")

    pair = answers[1:], model.predict(FRAME)[1:]
    assert result["rows"] == 79
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    expected = metrics.precision_recall_fscore_support(*pair, labels=list("abc"), average=None)
    for name, values in zip(["precision", "recall", "f1", "rows"], expected, strict=True):
        assert [result["classes"][label][name] for label in "abc"] == pytest.approx(values)
    confusion = [list(row.values()) for row in result["confusion"].values()]
    assert confusion == metrics.confusion_matrix(*pair)[:, :3].tolist()
    assert "1 row with no answer" in result["notes"][0]
    assert "no class 'd'" in result["notes"][1]


def test_regression_measures_match_scikit_learn(small_blocks):
    answers = 1e6 + X[:, 0] + y
    model = KNeighborsRegressor().fit(X, answers)
    FRAME.assign(truth=np.r_[np.nan, answers[1:]]).to_csv("test.csv", index=False)
    result = evaluate_file(model, "test.csv", target="truth")
    pair = answers[1:], model.predict(X)[1:]
    assert result["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert result["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert result["r2"] == pytest.approx(metrics.r2_score(*pair))

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from nearplane import (
    SVC,
    KNeighborsClassifier,
    LinearSVC,
    LogisticRegression,
    NearestPrototypeClassifier,
    predict_file,
)
from nearplane.batch import evaluate_file, fit_file
from tests.batch.tables import Echo, matrix_of, people, predicted, read_numbers, write
from tests.support import base_problem, shared_file


def test_parquet_gives_the_model_of_its_values_and_keeps_their_types(any_blocks):
    table = people().drop(columns="spend").astype({"city": "category", "age": "int8"})
    table["label"] = (table["label"] == "yes") * 7
    table.loc[3, "income"] = None
    table.set_axis(table.index**2).to_parquet("t[1].parquet")
    model = fit_file(LogisticRegression(), "t[1].parquet", target="label", drop="id")
    predict_file(model, "t[1].parquet", "out.parquet", keep=["id", "age"], scores=True)

    X = matrix_of(table.astype({"city": str}))
    expected = LogisticRegression().fit(X, table["label"])
    result = pl.read_parquet("out.parquet")
    assert result.dtypes == [pl.String, pl.Int8, pl.Int64, pl.Float64]
    assert result["id"].to_list() == list(table["id"])
    assert result["prediction"].to_list() == list(expected.predict(X))
    np.testing.assert_allclose(result["score"], expected.decision_function(X), atol=1e-6)


def test_categories_match_across_formats():
    typed = pd.DataFrame({"flag": [True, False] * 4, "zone": [1.0, 1, 2, 2] * 2})
    typed["label"] = typed["flag"] ^ (typed["zone"] == 2)
    typed.to_parquet("t.parquet")
    model = fit_file(KNeighborsClassifier(1), "t.parquet", target="label", categorical="zone")
    result = evaluate_file(model, write("t.csv", "flag,zone,label\nTRUE,1,True\nFalse,2,true\n"))
    assert (result["accuracy"], result["notes"]) == (1, [])


def test_bad_parquet_is_named():
    pl.DataFrame({"a": ["1", "x"], "b": [[1], [2]]}).write_parquet("t.parquet")
    with pytest.raises(ValueError, match=r"t.parquet, row 2, column 'a': 'x' is not a number"):
        read_numbers(["a"], "t.parquet")
    with pytest.raises(ValueError, match=r"column 'b': values of type List"):
        read_numbers(["b"], "t.parquet")
    with pytest.raises(ValueError, match=r"cut.parquet cannot be read"):
        read_numbers(["a"], write("cut.parquet", Path("t.parquet").read_bytes()[:-20]))


def test_a_folder_is_read_in_order_and_by_name():
    Path("in/sub").mkdir(parents=True)
    pl.DataFrame({"a": [1], "b": [2]}).write_parquet("in/part.2.parquet")
    pl.DataFrame({"b": [4.0], "a": [3.0]}).write_parquet("in/part.10.parquet")
    pl.DataFrame({"a": [5], "b": [6]}).write_parquet("in/sub/part.parquet")
    write("in/_SUCCESS", "")
    assert read_numbers(["a", "b"], "in") == [[1, 2], [3, 4], [5, 6]]

    assert predict_file(Echo(["a"]), "in", "out").n_rows == 3
    assert pl.read_parquet("out/sub/part.parquet").rows() == [(5,)]
    with pytest.raises(ValueError, match="out already exists"):
        predict_file(Echo(["b"]), "in", "out")
    assert pl.read_parquet("out/part.10.parquet").rows() == [(3,)]
    with pytest.raises(ValueError, match="inside the input folder"):
        predict_file(Echo(["b"]), "in", "in/part.2.parquet")


def test_parquet_names_are_never_paths_or_patterns():
    columns = {"a": [{"b": 1}], "a.b": [2], "^a.*$": [3], "*": [4]}
    pl.DataFrame(columns).write_parquet("t.parquet")
    assert read_numbers(["*", "^a.*$", "a.b"], "t.parquet") == [[4, 3, 2]]


def test_parquet_without_rows_gives_a_header():
    pl.DataFrame(schema={"id": pl.String, "a": pl.Int8}).write_parquet("t.parquet")
    assert predicted(Echo(["a"]), "t.parquet", keep="id") == [["id", "prediction"]]


def test_times_match_however_they_are_written():
    times = pd.to_datetime(["2024-01-15 00:00", "2024-01-15 10:30", "2024-07-01 23:00"] * 2)
    pd.DataFrame({"at": times, "label": list("abc") * 2}).to_parquet("t.parquet")
    model = fit_file(KNeighborsClassifier(1), "t.parquet", target="label")
    cells = ["2024-01-15", "2024-01-15T10:30Z", "2024-07-02T04:30:00.000+05:30", "2024-13-01 10:00"]
    report = predict_file(model, write("t.csv", "\n".join(["at", *cells])), "out.csv")
    assert Path("out.csv").read_text().split()[1:4] == list("abc")
    assert report.unseen_examples == {"at": cells[3:]}


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_type_and_order(dtype, order, small_blocks):
    X = np.random.default_rng(0).integers(0, 3, (50, 4)).astype(dtype, order=order)
    np.save("X.npy", X)
    assert read_numbers(4, "X.npy") == X.tolist()


def test_npy_target_is_a_column_or_a_second_file(any_blocks):
    X, y, _ = base_problem()
    words = np.array(["no", "yes"])[y]
    expected = SVC().fit((X - X.mean(0)) / X.std(0), y).predict((X - X.mean(0)) / X.std(0))
    for name, array in {"X": X, "y": words, "yX": np.c_[y, X], "short": y[1:]}.items():
        np.save(name, array)

    model = fit_file(SVC(), "X.npy", target="y.npy")
    assert predicted(model, "X.npy")[1:] == [[["no", "yes"][code]] for code in expected]
    assert evaluate_file(model, "X.npy", target="y.npy")["accuracy"] == np.mean(expected == y)
    model = fit_file(SVC(), "yX.npy", target=0)
    for source in ("X.npy", "yX.npy"):
        assert predicted(model, source)[1:] == [[f"{code}.0"] for code in expected]
    assert evaluate_file(model, "yX.npy")["accuracy"] == np.mean(expected == y)
    with pytest.raises(ValueError, match="one value for each of the 80 rows"):
        fit_file(SVC(), "X.npy", target="short.npy")


def test_npy_that_is_no_matrix_is_refused():
    np.save("cube", np.zeros((2, 2, 2)))
    np.save("objects", np.array([[{}]]))
    write("cut.npy", Path("cube.npy").read_bytes()[:-8])
    for name in ("cube.npy", "objects.npy", "cut.npy"):
        with pytest.raises(ValueError, match=f"{name} (must hold a matrix|is damaged)"):
            read_numbers(2, name)


@pytest.mark.parametrize("zero_based", [True, False])
def test_sparse_libsvm_text_gives_the_model_of_its_matrix(zero_based, any_blocks):
    rng = np.random.default_rng(0)
    X = (rng.random((60, 150)) < 0.05) * rng.integers(1, 9, (60, 150))
    X[0, [0, -1]] = 1
    y = np.sign(X @ rng.normal(size=150) + 0.01).astype(int)
    dump_svmlight_file(X, y, "t.txt", zero_based=zero_based, comment="made up", query_id=y + 1)
    write("t.gz", gzip.compress(Path("t.txt").read_bytes()))
    assert read_numbers(150, "t.gz") == X.tolist()

    model = fit_file(LinearSVC(tol=1e-9), "t.gz")
    expected = LinearSVC(tol=1e-9).fit(sparse.csr_matrix(X), y)
    assert model.coding.is_sparse
    np.testing.assert_allclose(model.estimator.coef_, expected.coef_, atol=1e-6)
    rows = predicted(model, "t.txt", keep="label")
    assert rows[1:] == [[str(a), str(b)] for a, b in zip(y, expected.predict(X), strict=True)]
    assert predict_file(model, write("more.txt", "1 3:1 900:1\n2:1\n"), "out.csv").n_ignored == 1


@pytest.mark.parametrize(
    "estimator",
    [NearestPrototypeClassifier(1), KNeighborsClassifier(1, p=3), KNeighborsClassifier(1), SVC()],
    ids=repr,
)
def test_wide_tables_serve_models_that_take_no_sparse_input(estimator):
    X, y = np.eye(600)[np.arange(1200) % 600], np.arange(1200) % 2
    dump_svmlight_file(X, y, "t.txt")
    pd.DataFrame({"zip": X.argmax(axis=1), "label": y}).to_csv("t.csv", index=False)
    estimator = estimator.set_params(C=1e3) if isinstance(estimator, SVC) else estimator
    for path, options in (("t.txt", {}), ("t.csv", {"target": "label", "categorical": "zip"})):
        assert evaluate_file(fit_file(estimator, path, **options), path)["accuracy"] == 1


def test_heart_scale_gives_the_published_result():
    path = shared_file("reference/heart_scale")
    model = fit_file(SVC(gamma=1 / 13), path, standardize=False)
    assert (model.labels, len(model.estimator.support_)) == (["-1", "+1"], 132)
    assert evaluate_file(model, path)["accuracy"] == 234 / 270


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "line 43: 'x' is not a number"),
        ("1 2:nan", "line 43: 'nan' is not a number"),
        ("1 2", "line 43: '2' is not index:value"),
        ("1 -2:1", "line 43: '-2:1' is not index:value"),
        ("1 99999999999:1", "line 43: .* at most 33554432"),
        ("1 2:1 2:3", "line 43: index 2 is given twice"),
        ("1 0:1", "line 43: index 0"),
    ],
)
def test_a_bad_libsvm_line_is_named(line, message, any_blocks):
    path = write("t.txt", "# note\n\n" + "1 1:0.5\t3:2\r\n" * 40 + line)
    with pytest.raises(ValueError, match=message):
        read_numbers(3, path, zero_based=False)


def test_an_unclear_first_index_is_not_guessed():
    with pytest.raises(ValueError, match="--zero-based or --no-zero-based"):
        read_numbers(3, write("t.txt", "1 1:5 2:6\n"))
    assert read_numbers(3, "t.txt", zero_based=True) == [[0, 5, 6]]

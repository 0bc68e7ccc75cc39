import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.utils.validation import validate_data

from nearplane._base import Estimator, fit_method
from nearplane._validation import (
    as_dense,
    check_features,
    check_matrix,
    check_sample_weight,
    class_weights,
    encode_labels,
    features,
    map_blocks,
)
from nearplane._validation.parameters import NONE, integer, one_of, real


class Recorder(Estimator):
    @fit_method
    def fit(self, X):
        check_features(self, X, reset=True)
        return self


RARE_LAST = np.r_[np.zeros(5000, int), 1, 0, 2]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False, True]),
        np.array([-128, 127, 5], np.int8),
        np.array([3, 2**63 + 5, 3], np.uint64),
        np.array([-1.0, 1.0, -0.0, 0.0]),
        np.array([1e300, 2.0]),
        np.array([7, 7]),
        RARE_LAST * 10**12,
        np.array(["b", "007", "NA"])[RARE_LAST],
        np.array(["b", "nan", "a"], dtype=object)[RARE_LAST],
        np.array([b"x", b"y", b"x"]),
        np.array(["2020-01-02", "2020-01-01"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_are_coded_as_by_sorting(labels):
    classes, codes = encode_labels(labels, len(labels))
    expected_classes, expected_codes = np.unique(labels, return_inverse=True)
    np.testing.assert_array_equal(classes, expected_classes, strict=True)
    np.testing.assert_array_equal(codes, expected_codes)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0.5, 1.0], "Unknown label type: continuous"),
        ([np.nan, 1.0], "y contains NaN"),
        ([np.inf, 1.0], "y contains infinity"),
        (["a", None], "y contains NaN or None"),
        (pd.Series(["a", None], dtype="string"), "y contains NaN or None"),
        (np.array(["a", 1], dtype=object), "holds int and str"),
        (["a", np.nan], "y contains NaN or None"),
        (np.array(["2020", "NaT"], "datetime64[D]"), "y contains NaT"),
        (np.ma.array([0, 1], mask=[0, 1]), "y has masked values"),
        ([2**70, 1], "beyond 64 bits"),
        (pd.Series([[1], [2]]), "one label for each row"),
        ([[0, 1], [1, 0]], "1d array"),
        ([0, 1, 1], "inconsistent numbers of samples"),
        (None, "requires y"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(labels, 2)


def test_the_word_nan_is_a_label():
    assert encode_labels(["nan", "a"], 2)[0].tolist() == ["a", "nan"]


def test_clean_arrays_are_not_copied():
    for dtype in (np.float32, np.float64):
        X = np.ones((3, 2), dtype)
        assert check_matrix(X) is X


@pytest.mark.parametrize("dtype", [">f4", ">f8", np.float16, np.longdouble, bool, np.uint8, object])
def test_other_dtypes_become_native_floats(dtype):
    X = check_matrix(np.eye(2).astype(dtype))
    assert X.dtype == (np.float32 if dtype == ">f4" else np.float64)
    np.testing.assert_array_equal(X, np.eye(2))


@pytest.mark.parametrize("any_layout", [False, True])
def test_conversion_in_blocks_keeps_values_and_an_allowed_layout(monkeypatch, any_layout):
    monkeypatch.setattr(features, "BLOCK_BYTES", 200)
    X = np.arange(150).reshape(3, 50).T
    converted = check_matrix(X, any_layout=any_layout)
    np.testing.assert_array_equal(converted, X.astype(float), strict=True)
    assert converted.flags["F" if any_layout else "C"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1.0, np.nan]], "NaN, in column 1"),
        ([[None, 1.0]], "NaN, in column 0"),
        (sparse.csr_array([[0, 0, np.inf]]), "infinity .* column 2"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "NaN"),
        (np.ma.array([[1.0, 2.0]], mask=[[0, 1]]), "masked"),
        (np.array([["2020-01-01"]], "datetime64[D]"), "real numbers"),
        (np.ones((1, 1), complex), "Complex"),
        ([["a"]], "strings"),
    ],
)
def test_bad_features_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        check_matrix(X)


def test_repeated_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert check_matrix(X).data.tolist() == [2, 5]
    assert X.data.tolist() == [1, 2, 4]


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("index", [-1, 3, 2**30])
def test_sparse_indices_out_of_range_are_refused(form, index):
    X = sparse.csr_array(np.eye(3)).asformat(form)
    (X.col if form == "coo" else X.indices)[-1] = index
    with pytest.raises(ValueError, match="malformed"):
        check_matrix(X)


@pytest.mark.parametrize(
    ("form", "part", "tamper"),
    [
        ("lil", "rows", lambda rows: np.array([[0], [1], [2], [10**8], []], object)[:4]),
        ("lil", "rows", lambda rows: np.tile(rows, 1000)),
        ("lil", "data", lambda data: np.array([[1.0] * 1000, [], [], []], object)),
        ("dia", "offsets", lambda offsets: np.zeros(1000, np.int32)),
        ("dia", "offsets", lambda offsets: np.int32([-(2**31)])),
        ("dia", "data", lambda data: np.ones((1000, 4))),
        ("csr", "indptr", lambda offsets: offsets * 1.0),
        ("csc", "data", lambda data: np.ones((4, 0))),
        ("coo", "data", lambda data: np.ones((4, 0))),
        ("bsr", "data", lambda data: np.ones((4, 0, 0))),
        ("bsr", "data", lambda data: np.ones((4, 3, 3))),
    ],
)
def test_sparse_parts_that_do_not_fit_are_refused(form, part, tamper):
    X = sparse.csr_array(np.eye(4)).asformat(form)
    np.testing.assert_array_equal(check_matrix(X).toarray(), np.eye(4))
    setattr(X, part, tamper(getattr(X, part)))
    with pytest.raises(ValueError, match="malformed"):
        check_matrix(X)


def test_as_dense_takes_every_format():
    values = np.array([[0.0, 2, 0], [3, 0, 4]])
    for form in ("csr", "csc", "coo", "bsr", "dia", "lil", "dok"):
        np.testing.assert_array_equal(as_dense(sparse.csr_array(values).asformat(form)), values)
    for kind in (sparse.csr_array, sparse.coo_array):
        np.testing.assert_array_equal(as_dense(kind(values[1])), values[1])


def test_labels_in_several_blocks_are_coded_as_by_a_sort():
    y = np.random.default_rng(0).choice(["b", "d", "e"], 300_001)
    y[[7, 200_001, -1]] = "c", "f", "a"
    for ours, expected in zip(
        encode_labels(y, len(y)), np.unique(y, return_inverse=True), strict=True
    ):
        np.testing.assert_array_equal(ours, expected)


def test_columns_renumbered_in_place_are_sorted_again():
    X = sparse.csr_array([[0.0, 0, 0], [1, 2, 0], [0, 0, 0], [3, 0, 4], [0, 0, 0]])
    assert X.has_canonical_format
    assert check_matrix(X) is X
    X.indices[:] = 2 - X.indices
    rows = check_matrix(X)
    assert (rows.indices.tolist(), rows.data.tolist()) == ([1, 2, 0, 2], [2, 1, 4, 3])


@pytest.mark.parametrize("convert", [np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_blocks_give_the_result_of_one_pass(monkeypatch, convert):
    monkeypatch.setattr(features, "BLOCK_BYTES", 200)
    X = np.arange(150, dtype=np.uint8).reshape(50, 3)
    sizes = []

    def compute(block):
        sizes.append(block.shape[0])
        return block @ np.ones(3), block @ np.eye(3)

    sums, copy = map_blocks(Recorder().fit(X), convert(X), compute)
    np.testing.assert_array_equal(sums, X.sum(axis=1))
    np.testing.assert_array_equal(copy, X)
    assert max(sizes) <= 8


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    model = Recorder().fit(pd.DataFrame({"u": [1.0]}))
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[1.0, np.nan]])
    assert (model.n_features_in_, list(model.feature_names_in_)) == (1, ["u"])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Negative"),
        ([0, 0], "non-zero"),
        ([1, np.nan], "NaN"),
        ([1], "expected"),
        (np.array([1, 1j]), "sample_weight must hold real numbers"),
        ("balanced", "sample_weight must hold real numbers"),
        (np.ma.array([1, 1], mask=[0, 1]), "sample_weight has masked values"),
    ],
)
def test_bad_sample_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        check_sample_weight(weights, 2)


def test_balanced_class_weights_count_weighted_rows():
    weights = class_weights("balanced", np.arange(3), np.arange(3), np.array([1.0, 3.0, 0.0]))
    np.testing.assert_allclose(weights, [2, 2 / 3, 0])


@pytest.mark.parametrize("weight", ["a", [1, 2], None, -1])
def test_bad_class_weights_are_named(weight):
    with pytest.raises(ValueError, match="class_weight must"):
        class_weights({0: weight, 1: weight}, np.arange(2), np.arange(2))


def test_a_misspelt_class_is_refused():
    with pytest.raises(ValueError, match="are not in class_weight"):
        class_weights({"Yes": 2}, np.array(["no", "yes"]), np.arange(2))


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (real(0), [1, 1e-300, np.float32(2)], [0, np.inf, np.nan, "1", None]),
        (real(0, ends="(]"), [np.inf], [0]),
        (integer(1) | NONE, [1, np.int8(3), None], [0, 1.0, 2**63]),
        (one_of("a"), ["a"], ["A", ["a"]]),
    ],
)
def test_parameter_rules(rule, good, bad):
    assert all(rule.accepts(value) for value in good)
    for value in bad:
        with pytest.raises(ValueError, match="The 'x' parameter of Model must be"):
            rule.check(value, "x", "Model")


MIXED = {"flag": [True, False], "count": np.int8([3, 4]), "size": np.float32([0.5, 2])}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(MIXED),
        pd.DataFrame(MIXED).astype({"count": "int64"}),
        pd.DataFrame(MIXED).astype({"count": "Int64"}),
        pd.DataFrame(MIXED).astype({"count": "category"}),
        pd.DataFrame(MIXED).set_axis([0, 1, 2], axis=1),
        pl.DataFrame(MIXED),
        pl.DataFrame(MIXED).drop("flag"),
    ],
)
def test_a_frame_is_read_as_scikit_learn_reads_it(frame):
    ours, theirs = Recorder().fit(frame), Recorder()
    expected = validate_data(theirs, frame, dtype=[np.float64, np.float32])
    np.testing.assert_array_equal(check_features(ours, frame, reset=False), expected)
    assert ours.n_features_in_ == theirs.n_features_in_
    names = [name for name in frame.columns if isinstance(name, str)]
    assert list(getattr(ours, "feature_names_in_", ())) == names


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("names", ["gfedcba", "abcdefgh", "ab", "abcdefz", "tuvwxyz"])
def test_other_column_names_are_refused_in_scikit_learns_words(library, names, monkeypatch):
    def columns(letters):
        return {letter: [1.0] for letter in letters}

    model = Recorder().fit(library.DataFrame(columns("abcdefg")))
    with pytest.raises(ValueError, match="should match") as theirs:
        validate_data(model, pd.DataFrame(columns(names)), reset=False)
    frame = library.DataFrame(columns(names))
    with monkeypatch.context() as patch:
        patch.delattr("warnings.catch_warnings")  # It would silence every other thread too.
        with pytest.raises(ValueError, match="should match") as ours:
            check_features(model, frame, reset=False)
    assert str(ours.value) == str(theirs.value)


def test_a_null_in_a_column_of_integers_is_named():
    with pytest.raises(ValueError, match="NaN, in column 1"):
        Recorder().fit(pl.DataFrame({"a": [1, 2], "b": [None, 3]}))

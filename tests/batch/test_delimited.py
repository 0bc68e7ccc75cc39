import bz2
import csv
import gzip
import io
import lzma
import re
import unicodedata

import numpy as np
import pytest

from nearplane import LinearRegression, LogisticRegression, predict_file
from nearplane.batch import evaluate_file, fit_file
from nearplane.batch._tables import text
from tests.batch.tables import Echo, matrix_of, people, predicted, read_numbers, write

TABLE = people(30).drop(columns="spend")
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)


def saved(table=TABLE, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def among_rows(extra):
    return HEADER + "".join(LINES[:7]) + extra + "".join(LINES[7:])


UNTIDY = {
    "clean": CLEAN,
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": "\ufeff" + saved(quoting=csv.QUOTE_ALL),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CRLF": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n\n" + among_rows("\n  \n") + "\n\n",
    "rows of separators": among_rows(",,,,,\n , ,,,, \n") + ",,,,,\n,,\n",
    "title": "Customers, 2024\n\n" + CLEAN,
    "padded title": "Customers,,,,,\nTarget:,label,,,,\n,,,,,\n" + CLEAN,
    "group names": "who,body,body,where,money,answer\n" + CLEAN,
    "separator line": "sep=;\n" + saved(sep=";"),
    "header in capitals": HEADER.upper() + BODY,
    "spaces in header": " " + HEADER.replace(",", " ,").replace(" cm", "  cm") + BODY,
    "space after separators": re.sub(r",(?! NY)", ", ", CLEAN),
    "spaces round cells": HEADER + BODY.replace(",Paris,", " , Paris , ").replace("yes", "yes ", 1),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER.replace("\n", ",\n") + BODY,
    "index column": TABLE.to_csv(lineterminator="\n"),
    "decomposed accents": HEADER
    + unicodedata.normalize("NFD", "".join(LINES[:9]))
    + "".join(LINES[9:]),
    "typographic minus": CLEAN.replace(",-", ",\N{MINUS SIGN}"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_file_gives_the_clean_result(name, any_blocks):
    path = write("table.csv", UNTIDY[name])
    model = fit_file(LogisticRegression(), path, target="label", drop="id")
    rows = predicted(model, path, keep="id", scores=True)

    X = matrix_of(TABLE)
    expected = LogisticRegression().fit(X, TABLE["label"])
    assert rows[0] == ["id", "prediction", "score"]
    ids, labels, scores = zip(*rows[1:], strict=True)
    assert (list(ids), list(labels)) == (list(TABLE["id"]), list(expected.predict(X)))
    np.testing.assert_allclose(np.array(scores, float), expected.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("chunk_bytes", [1 << 16, text.CHUNK_BYTES])
def test_types_are_not_guessed_from_the_first_block(chunk_bytes, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    rows = predicted(Echo(["x"]), write("x.csv", "x\n" + "1\n" * 700_000 + "0.5\n"))
    assert len(rows) == 1 + 700_001
    assert rows[-2:] == [["1.0"], ["0.5"]]


def test_a_late_decimal_comma_decides_for_the_whole_file(small_blocks):
    path = write("x.csv", "a;b\n1,250;2\n" + "1;2\n" * 200 + "0,5;2\n")
    numbers = read_numbers(["a", "b"], path)
    assert (numbers[0], numbers[-1]) == ([1.25, 2], [0.5, 2])


@pytest.mark.parametrize("seed", range(6))
def test_kept_cells_survive_any_text_and_any_chunks(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(text, "CHUNK_BYTES", int(rng.integers(20, 400)))
    pieces = ["007", "NA", ",", ";", '"', "\n", "\r\n", " ", "é", "=1+1", "x^", "\t", "#"]
    cells = ["".join(rng.choice(pieces, rng.integers(0, 4))) for _ in range(80)]
    file = io.StringIO(newline="")
    writer = csv.writer(file, delimiter=",;\t"[seed % 3], lineterminator=["\n", "\r\n"][seed % 2])
    writer.writerows([["a", "x", "b"], *([cell, row, cell] for row, cell in enumerate(cells))])
    rows = predicted(
        Echo(["x"]), write("x.csv", file.getvalue()), keep=["a", "b"], allow_formulas=True
    )
    assert rows[1:] == [[cell, cell, f"{row}.0"] for row, cell in enumerate(cells)]


def test_quotation_marks_inside_unquoted_cells_are_text(any_blocks):
    path = write("x.csv", "name,x\n" + '5" pipe,1\nplain,2\n"two\nlines",3\n' * 21)
    expected = [['5" pipe', "1.0"], ["plain", "2.0"], ["two\nlines", "3.0"]] * 21
    assert predicted(Echo(["x"]), path, keep="name")[1:] == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("t,oops,2", "line 106, column 'a': 'oops' is not a number"),
        ("t,1,#DIV/0!", "line 106, column 'b': '#DIV/0!' is not a number"),
        ("t,1,\x1b[31m", r"line 106, column 'b': '\\x1b\[31m' is not a number"),
        ('t,"1,234",2', "line 106, column 'a': it is unclear whether '1,234' has a"),
        ("t,1,inf", "line 106, column 'b': the number is infinite"),
        ("t,1e999,1", "line 106, column 'a': the number is infinite"),
        ("t,NA,2", "line 106, column 'a': the number is missing"),
        ("t,1", "line 106: the table has 3 columns, but this row has 2"),
        ("t,1,2,3", "line 106: the table has 3 columns, but this row has 4"),
        ('"open,1,2', "line 106: a quoted cell must end"),
        ('"say "hi" now",1,2', "line 106: a quoted cell must end"),
        ('"a" b,1,2', "line 106: a quoted cell must end"),
        ("\udcfc,1,2", "line 106: this is not UTF-8 text.*--encoding"),
    ],
)
def test_a_bad_row_is_named_by_its_line(row, message, any_blocks):
    good = "t,1.5,2\n" * 50
    content = f'Title\nname,a,b\n{good}\n"two\nlines",1,2\n{good}{row}\n{good}'
    with pytest.raises(ValueError, match=f"x.csv, {message}"):
        read_numbers(["a", "b"], write("x.csv", content.encode(errors="surrogateescape")))


def test_an_open_quotation_mark_does_not_swallow_the_file(small_blocks, monkeypatch):
    monkeypatch.setattr(text, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(ValueError, match=r"line 3: .* quotation mark left open"):
        read_numbers(["a"], write("x.csv", 'a,b\n1,x\n1,"x\n' + "1,x\n" * 1000))


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1,234;2\n", "line 2, column 'a'.*--decimal ','", {"decimal": ","}, [[1.234, 2]]),
        ("a;b\n0,5;1.234\n", "line 2, column 'b'.*thousands", None, None),
        ("a;b\n12;1.234\n", "line 2, column 'b'.*--decimal '.'", {"decimal": "."}, [[12, 1.234]]),
        ("a;b\n0.5;1.234\n", None, {}, [[0.5, 1.234]]),
        ("a,b\n?,2\n", "'[?]' is not a number.*--missing", None, None),
        ("a,b,A \n1,2,3\n", None, {}, [[1, 2]]),
        ("a,b\n1,2\n\n3\n", "line 4: the table has 2 columns, but this row has 1", None, None),
        ("a,b,a\n1,2,3\n", "more than one column named 'a': columns 1, 3", None, None),
        ("a,c\n1,2\n", "no column 'b'. Its columns are 'a', 'c'", None, None),
        ("1,2\n3,4\n", "no column 'a', 'b'", {"header": False}, [[1, 2], [3, 4]]),
        ("a b\n1 2\n", "no column 'a', 'b'", {"separator": " "}, [[1, 2]]),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [[1, 2]]),
        (b"a,b,\xe9\n1,2,3\n", "line 1.*--encoding", {"encoding": "cp1252"}, [[1, 2]]),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "damaged or cut short", None, None),
        (b"PK\x03\x04", "workbook", None, None),
        ("", "is empty", None, None),
    ],
)
def test_what_is_unclear_is_refused_until_an_option_settles_it(content, message, options, expected):
    path = write("x.csv", content)
    if message:
        with pytest.raises(ValueError, match=message):
            read_numbers(["a", "b"], path)
    if expected:
        assert read_numbers(["a", "b"], path, **options) == expected


def test_a_model_without_names_takes_columns_in_order():
    assert read_numbers(2, write("x.csv", "\ufeff1,2\n3,4\n")) == [[1, 2], [3, 4]]
    assert read_numbers(2, write("x.csv", "Title\nu;v\n1,5;2\n")) == [[1.5, 2]]
    assert read_numbers(2, write("x.csv", "u,id,v\n1,9,2\n"), drop="id") == [[1, 2]]
    with pytest.raises(ValueError, match="3 columns to use, but the model takes 2"):
        read_numbers(2, "x.csv")
    with pytest.raises(ValueError, match=r"line 1: .* Pass --header or --no-header"):
        read_numbers(2, write("x.csv", "0,1\n5,6\n"))
    assert read_numbers(2, "x.csv", header=True) == [[5, 6]]


@pytest.mark.parametrize("first", ["1,2", "1,,", "NA,NA,NA"])
def test_an_odd_first_row_is_not_taken_for_a_title(first):
    with pytest.raises(ValueError, match="line 2"):
        read_numbers(3, write("x.csv", f"Title\n{first}\n" + "1,2,3\n" * 5))


def test_a_first_row_of_declared_marks_is_no_header():
    path = write("x.csv", "1,2,0\n3,5,1\n7,1,1\n")
    model = fit_file(LogisticRegression(), path, target=-1, missing="?")
    assert predict_file(model, write("y.csv", "?,?\n1,2\n"), "out.csv").imputed == {0: 1, 1: 1}


def test_lines_above_the_table_are_counted():
    for content in ("Sales\n\n1,x\na,b,c\n1,2,3\n", "Sales\n\n1,x\n1,2,3\n4,5,6\n7,8,9\n"):
        report = predict_file(Echo(3), write("x.csv", content), "out.csv")
        assert report.notes() == ["Passed over 2 lines above the table."]


@pytest.mark.parametrize("target", [0, 2])
@pytest.mark.parametrize(("fit_end", "predict_end"), [(",\n", "\n"), ("\n", ",,\n")])
def test_trailing_separators_without_a_header_shift_no_column(target, fit_end, predict_end):
    rows = ["3,1,2", "9,4,5", "8,1,7", "2,2,0"]
    model = fit_file(LinearRegression(), write("t.csv", fit_end.join([*rows, ""])), target=target)
    path = write("x.csv", predict_end.join([*rows, ""]))
    assert evaluate_file(model, path)["rmse"] < 1e-12


def test_an_empty_last_column_that_could_be_a_feature_is_not_guessed():
    model = fit_file(LinearRegression(), write("t.csv", "3,1,2\n9,4,5\n8,1,7\n2,2,0\n"), target=0)
    with pytest.raises(ValueError, match="trailing separator, pass --drop -1"):
        predicted(model, write("x.csv", "10,20,\n"))
    assert float(predicted(model, "x.csv", drop=-1)[1][0]) == pytest.approx(30)


def test_a_row_of_totals_is_not_learned_from(any_blocks):
    table = people(30).drop(columns="label")
    table.to_csv("clean.csv", index=False)
    model = fit_file(LinearRegression(), "clean.csv", target="spend", drop="id")
    table.loc[30] = {"id": "Total", **table[["income", "spend"]].sum().round(1)}
    table.to_csv("x.csv", index=False)
    with pytest.raises(ValueError, match="line 32 holds the totals"):
        fit_file(LinearRegression(), "x.csv", target="spend", drop="id")
    with pytest.raises(ValueError, match="line 32 holds the totals"):
        evaluate_file(model, "x.csv")
    assert predict_file(model, "x.csv", "out.csv").n_rows == 31
    chance = write("x.csv", "x,y\n1,1\n2,2\n3,3\n6,6\n")
    assert fit_file(LinearRegression(), chance, target="y").estimator.coef_ == pytest.approx(1)


def test_names_are_never_patterns():
    assert read_numbers(["^a.*$", "*"], write("x[1].csv", "*,ab,^a.*$\n1,2,3\n")) == [[3, 1]]

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor

import nearplane
from nearplane.cli.fit import CLASSIFIERS, REGRESSORS
from tests.batch.tables import matrix_of, people, rows_of, write
from tests.support import run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
TABLE = people(120)
FIT = "fit people.csv -o m.npl --drop id spend --target label"


@pytest.fixture(autouse=True)
def _people(_in_own_folder):
    TABLE.to_csv("people.csv", index=False)


def test_every_classifier_and_regressor_has_a_name():
    classes = {name: getattr(nearplane, name) for name in nearplane.__all__}
    estimators = {n: c() for n, c in classes.items() if hasattr(c, "fit")}
    assert set(CLASSIFIERS.values()) == {n for n, e in estimators.items() if is_classifier(e)}
    assert set(REGRESSORS.values()) == {n for n, e in estimators.items() if is_regressor(e)}


@pytest.mark.parametrize("name", [*CLASSIFIERS, *REGRESSORS])
def test_fit_predict_evaluate_and_info(name, command):
    target, other = ("label", "spend") if name in CLASSIFIERS else ("spend", "label")
    class_name = (CLASSIFIERS | REGRESSORS)[name]
    status, out, err = command(f"fit people.csv -o m.npl -m {name} -t {target} --drop id {other}")
    assert (status, out) == (0, "")
    assert "One-hot coded 1 column: 'city' (3)." in err

    X, y = matrix_of(TABLE), TABLE[target]
    expected = getattr(nearplane, class_name)(**nearplane.load("m.npl").estimator.get_params())
    expected.fit(X, y)
    header, *rows = rows_of(command("predict m.npl people.csv --keep id")[1])
    ids, predictions = zip(*rows, strict=True)
    assert (header, list(ids)) == (["id", "prediction"], list(TABLE["id"]))
    measures = json.loads(command("evaluate m.npl people.csv --json")[1])
    if name in CLASSIFIERS:
        assert list(predictions) == list(expected.predict(X))
    else:
        np.testing.assert_allclose(np.array(predictions, float), expected.predict(X), atol=5e-3)
    score = measures["accuracy" if name in CLASSIFIERS else "r2"]
    assert score == pytest.approx(expected.score(X, y), abs=1e-3)
    assert f"{score:.4f}" in command("evaluate m.npl people.csv")[1]
    assert class_name in command("info m.npl")[1]


def test_columns_may_be_listed_in_several_ways(command):
    write("t.csv", 'a,b,c,"d, kg","e,f",x,y\n' + "1,2,3,4,5,6,0\n1,2,3,4,5,7,1\n")
    assert (
        command("fit t.csv -o m.npl -m logistic -t -1 --drop a,b c --drop", "d, kg", r"e\,f")[0]
        == 0
    )
    assert nearplane.load("m.npl").schema.names == ["x"]


def test_parameters_need_no_quotes(command):
    options = "-p kernel=poly -p C=1e2 -p degree=2 -p shrinking=false -p class_weight={yes:2}"
    assert command(f"{FIT} --model SVC {options} --quiet") == (0, "", "")
    found = nearplane.load("m.npl").estimator.get_params()
    expected = {"kernel": "poly", "C": 100, "degree": 2, "shrinking": False, "class_weight": {1: 2}}
    assert expected.items() <= found.items()


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ("-m knn", "from 14 candidates"),
        ("-m svc -p C=2 -p probability=true", "Chose gamma="),
        ("-m knn -p n_neighbors=[3,5] -p weights=[uniform,distance]", "from 4 candidates"),
        ("-m ridge -t age", "Chose alpha="),
        ("-m prototypes", "Chose group_size="),
        ("-m svc -p kernel=[linear,rbf] -p C=1", "from 8 candidates"),
        # The strength of the penalty is searched once, under one of its two names.
        ("-m logistic", "Chose C="),
        ("-m logistic -p alpha=[0.1,10]", "from 2 candidates"),
        ("-m logistic -p alpha=3 -p fit_intercept=[true,false]", "from 2 candidates"),
    ],
)
def test_tune_reports_its_choice(options, note, command):
    status, _, err = command(f"{FIT} --tune {options}")
    assert (status, note in err) == (0, True), err


def test_class_weights_go_by_name_when_tuning(command):
    TABLE.assign(label=(TABLE["label"] == "yes") + 1).to_csv("people.csv", index=False)
    assert command(f"{FIT} -m logistic --tune -p class_weight={{1:3}}")[0] == 0
    assert nearplane.load("m.npl").estimator.class_weight == {0: 3}


def test_an_estimator_saved_from_python(command):
    columns = TABLE[["income", "age"]]
    model = nearplane.LogisticRegression().fit(columns, TABLE["label"])
    nearplane.save(model, "m.npl")
    assert command("predict m.npl people.csv")[1].split()[1:] == list(model.predict(columns))
    assert "'income', 'age'" in command("info m.npl")[1]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "required: COMMAND"),
        (f"{FIT} -m forest", 2, "unknown model 'forest'; choose from logistic"),
        (f"{FIT} -m svc -p C", 2, "expected NAME=VALUE"),
        (f"{FIT} -m svc -p depth=3", 1, "SVC has no parameter 'depth'"),
        (f"{FIT} -m svc -p C=-1", 1, "'C' parameter"),
        (f"{FIT} -m perceptron --tune", 1, "no parameter that is tuned"),
        (f"{FIT} -m svc-cv --tune", 1, "tunes itself"),
        (f"{FIT} -m svc --tune -p C=[]", 1, "one or more values"),
        (f"{FIT} -m svc --tune -p C=[1,-1]", 1, "'C' parameter"),
        (f"{FIT} -m knn -p n_neighbors=121", 1, "n_neighbors = 121"),
        (f"{FIT} -m svc -o .", 1, "is a folder"),
        (f"{FIT} -m ridge", 1, "people.csv, line 2, column 'label'"),
        (f"{FIT} -m svc -o people.csv", 1, "would replace the input"),
        (f"{FIT} -m svc -o nowhere/m.npl", 1, "nowhere: No such file"),
        (f"{FIT} -m svc --encoding klingon", 1, "'klingon' is unknown"),
        ("fit absent.csv -t y -m svc -o m.npl", 1, "absent.csv: No such file"),
        ("predict people.csv people.csv", 1, "not a nearplane model file"),
    ],
)
def test_an_error_is_one_line(line, status, message, command):
    found, out, err = command(line)
    assert (found, out, err.count("\n"), os.listdir()) == (status, "", 1, ["people.csv"])
    assert message in err


def test_help_imports_nothing_heavy():
    result = run_python("""
        import runpy, sys
        sys.argv = ["nearplane", "fit", "--help"]
        try:
            runpy.run_module("nearplane", run_name="__main__")
        finally:
            assert not {"numpy", "polars", "sklearn"} & sys.modules.keys()
    """)
    assert "--target" in result.stdout


def test_a_linear_prediction_waits_for_no_library_that_it_does_not_use(command):
    command(f"{FIT} -m logistic")
    result = run_python("""
        import sys
        from nearplane.cli import main
        sys.argv = ["nearplane", "predict", "m.npl", "people.csv"]
        assert main() == 0
        assert not {"pandas", "pyarrow", "scipy.optimize", "scipy.stats"} & sys.modules.keys()
        # The stand-in that scikit-learn was given still leads to the real module.
        import sklearn.utils.fixes, pandas
        assert getattr(sklearn.utils.fixes, "pd", pandas).Series is pandas.Series
    """)
    assert result.stdout == command("predict m.npl people.csv")[1]


@pytest.mark.parametrize(("extra", "module"), [("io", "polars"), ("dask", "distributed")])
def test_a_missing_extra_is_named(extra, module, command):
    command(f"{FIT} -m logistic")
    Path("in").mkdir()
    TABLE.to_parquet("in/a.parquet")
    # In a new process, as this one has resolved its lazy imports.
    code = f"""
        import sys
        sys.modules[{module!r}] = None
        from nearplane.cli import main
        sys.exit(main("predict m.npl in -o out --scheduler inproc://unused".split()))
    """
    result = run_python(code, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"pip install '.[{extra}]'" in result.stderr


def start(line, **options):
    command = [sys.executable, "-m", "nearplane", *line.split()]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def save_slow_job(n_rows):
    """A model and a table that take many seconds."""
    X = np.random.default_rng(0).normal(size=(4000, 2))
    nearplane.save(nearplane.SVR(epsilon=0).fit(X, X[:, 0]), "m.npl")
    write("x.csv", "0.125,0.25\n" * n_rows)


@posix_only
@pytest.mark.parametrize(
    ("name", "number"), [("out.csv", signal.SIGTERM), ("out.parquet", signal.SIGINT)]
)
def test_an_interrupted_job_leaves_the_existing_output_alone(name, number):
    save_slow_job(5_000_000)
    write(name, "precious")
    before = sorted(os.listdir())

    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start(f"predict m.npl x.csv -o {name}", preexec_fn=hear_ctrl_c) as process:
        while not any(Path().glob(".out*")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.send_signal(number)
        _, err = process.communicate()
    assert (process.returncode, err.count("\n") <= 1) == (128 + number, True), err
    assert (sorted(os.listdir()), Path(name).read_text()) == (before, "precious")


@posix_only
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_existing_output_alone(name, command):
    import resource

    command(f"{FIT} -m logistic")
    people(3000).to_csv("people.csv", index=False)
    write(name, "precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status, _, err = command(f"predict m.npl people.csv --scores -o {name}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, err.count("\n"), "too large" in err) == (1, 1, True), err
    assert (sorted(os.listdir()), Path(name).read_text()) == (
        ["m.npl", name, "people.csv"],
        "precious",
    )


def test_progress_is_shown_on_request(command, capsys):
    command(f"{FIT} -m logistic")
    nearplane.predict_file("m.npl", "people.csv", "out.csv")
    assert capsys.readouterr().err == ""
    nearplane.predict_file("m.npl", "people.csv", "out.csv", progress=True)
    assert "people.csv: 100%" in capsys.readouterr().err
    ridge, grid = nearplane.Ridge(), {"alpha": [1, 2]}
    nearplane.batch.fit_file(ridge, "people.csv", target="age", tune=grid, progress=True)
    assert "10/10" in capsys.readouterr().err


@pytest.mark.resources
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_times_the_rows_take_no_more_memory():
    row = ",".join(["0.123456"] * 12) + "\n"
    for name, n_rows in (("small.csv", 100_000), ("large.csv", 1_000_000)):
        write(name, ",".join("abcdefghijkl") + "\n" + row * n_rows)
    result = run_python(
        """
        from nearplane import LinearRegression, predict_file
        from nearplane.batch import fit_file
        from nearplane.batch._tables import text

        text.CHUNK_BYTES = 1 << 19
        for name in ("small.csv", "large.csv"):
            predict_file(fit_file(LinearRegression(), name, target="a"), name, "out.csv", keep="b")
            print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
        """,
        OMP_NUM_THREADS="2",
        POLARS_MAX_THREADS="2",
    )
    small, large = map(int, result.stdout.split())
    assert large - small < 30_000  # In kB; the larger file's numbers alone take 96,000.

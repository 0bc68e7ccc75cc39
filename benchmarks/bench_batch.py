"""One-row predictions; and whole processes that predict a file, against chunked loops.

`python -m benchmarks.bench_batch` prints peak memory instead, for 0.6, 6 and 60 million rows.
The files go to the temporary folder: 2 GB for the suite, and 8 GB for the memory table.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import polars as pl
import pyarrow.parquet as pq
from sklearn import linear_model, neighbors, svm
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearplane
from benchmarks.datasets import split
from benchmarks.harness import Case, suite
from nearplane._backend import get_backend
from nearplane.batch import fit_file

GENERATED = "generated"
TRAINING_ROWS = 2000
CHECKED_ROWS = 5000
# A table's numbers repeat after this many rows. It is also pandas' size for a Parquet row group.
PIECE_ROWS = 1_000_000
MODELS = {
    "logistic": ("LogisticRegression", linear_model.LogisticRegression(solver="newton-cholesky")),
    "SVC": ("SVC", svm.SVC()),
    "k-NN": ("KNeighborsClassifier", neighbors.KNeighborsClassifier(algorithm="brute")),
}

_LOOP = """
import sys, joblib
model, (source, output) = joblib.load(sys.argv[1]), sys.argv[2:]
columns = list(model.feature_names_in_)
"""
PANDAS_LOOP = f"""{_LOOP}
import pandas as pd
if source.endswith(".csv"):
    chunks = pd.read_csv(source, chunksize=200_000)
else:
    import pyarrow.parquet as pq
    chunks = (batch.to_pandas() for batch in pq.ParquetFile(source).iter_batches(200_000))
with open(output, "w") as file:
    for number, chunk in enumerate(chunks):
        result = chunk[["id"]].assign(prediction=model.predict(chunk[columns]))
        result.to_csv(file, index=False, header=number == 0)
"""
POLARS_LOOP = f"""{_LOOP}
import polars as pl
scan = pl.scan_csv if source.endswith(".csv") else pl.scan_parquet
with open(output, "wb") as file:
    for number, chunk in enumerate(scan(source).collect_batches(chunk_size=200_000)):
        result = chunk.select("id", prediction=model.predict(chunk[columns]))
        result.write_csv(file, include_header=number == 0)
"""


class Job(NamedTuple):
    source: Path
    data: str
    n_rows: int
    our_model: Path
    their_model: Path


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="nearplane-bench-")


def _path(name: str) -> Path:
    return Path(_temporary_folder().name) / name


def _frame(values: Any) -> pl.DataFrame:
    return pl.DataFrame(values, [f"x{index}" for index in range(values.shape[1])], orient="row")


def _rows(data: str, n_rows: int) -> pl.DataFrame:
    """Numbers of six decimals, or a real set's test rows drawn at random."""
    rng = np.random.default_rng(0)
    if data == GENERATED:
        return _frame(rng.normal(size=(n_rows, 12)).round(6))
    X = split(data, np.int16).X_test
    return _frame(X[rng.integers(len(X), size=n_rows)])


def _training_rows(data: str) -> tuple[pl.DataFrame, Any]:
    if data == GENERATED:
        rng = np.random.default_rng(1)
        X = rng.normal(size=(TRAINING_ROWS, 12)).round(6)
        y = np.where(X[:, :4].sum(axis=1) + rng.normal(size=TRAINING_ROWS) > 0, "yes", "no")
    else:
        X, y, _, _ = split(data, np.int16)
    return _frame(X), y.astype(object) if y.dtype.kind == "U" else y


@cache
def _table(data: str, n_rows: int, suffix: str) -> Path:
    """An id, and then the features."""
    path, piece = _path(f"{data} {n_rows}.{suffix}"), _rows(data, min(n_rows, PIECE_ROWS))
    pieces = (piece.with_row_index("id", begin) for begin in range(0, n_rows, PIECE_ROWS))
    if suffix == "csv":
        with open(path, "wb") as file:
            for number, rows in enumerate(pieces):
                rows.write_csv(file, include_header=number == 0)
    else:
        with pq.ParquetWriter(path, piece.with_row_index("id").to_arrow().schema) as writer:
            for rows in pieces:
                writer.write_table(rows.to_arrow())
    return path


@cache
def _models(name: str, data: str) -> tuple[Path, Path]:
    X, y = _training_rows(data)
    X.with_columns(label=pl.Series(y.tolist())).write_csv(_path("train.csv"))
    class_name, peer = MODELS[name]
    ours, theirs = _path(f"{name} {data}.npl"), _path(f"{name} {data}.joblib")
    estimator = getattr(nearplane, class_name)()
    nearplane.save(fit_file(estimator, _path("train.csv"), target="label"), ours)
    joblib.dump(make_pipeline(StandardScaler(), peer).fit(X.to_pandas(), y), theirs)
    return ours, theirs


def _job(model: str, n_rows: int, suffix: str, data: str = GENERATED) -> Job:
    return Job(_table(data, n_rows, suffix), data, n_rows, *_models(model, data))


def _run(*arguments: Any) -> Path:
    # With compiled modules, as after pip, also where the environment was installed without them.
    environment = {
        "PYTHONPYCACHEPREFIX": str(_path("modules")),
        **os.environ,
        "PYTHONDONTWRITEBYTECODE": "",
        "NEARPLANE_BACKEND": get_backend().name,
    }
    subprocess.run([sys.executable, *map(str, arguments)], check=True, env=environment)
    return _path("out.csv")


def _predict_arguments(job: Job) -> list[Any]:
    return ["predict", job.our_model, job.source, "-o", _path("out.csv"), "--keep", "id", "-q"]


def _run_ours(job: Job) -> Path:
    return _run("-m", "nearplane", *_predict_arguments(job))


def _run_loop(code: str, job: Job) -> Path:
    return _run("-c", code, job.their_model, job.source, _path("out.csv"))


def _warmed(run: Callable[[Job], Path], job: Job) -> Callable[[], Path]:
    run(job._replace(source=_table(job.data, 100, job.source.suffix[1:])))
    return partial(run, job)


def _check(job: Job, output: Path) -> None:
    result = pl.read_csv(output)
    assert (result["id"].to_numpy() == np.arange(job.n_rows)).all()
    last_rows = _rows(job.data, PIECE_ROWS).tail(CHECKED_ROWS)
    expected = joblib.load(job.their_model).predict(last_rows.to_pandas())
    # Solvers stop at a tolerance, so a row on the boundary may fall either way.
    assert np.mean(result["prediction"].tail(CHECKED_ROWS).to_numpy() == expected) > 0.998


def _case(
    peer: str, code: str, model: str, n_rows: int, suffix: str, data: str = GENERATED
) -> Case:
    return Case(
        family=f"predict against a {peer} loop",
        name=f"{model}, {data}, {n_rows / 1e6:g}M {suffix}",
        load=partial(_job, model, n_rows, suffix, data),
        check=_check,
        ours=partial(_warmed, _run_ours),
        peers={peer: partial(_warmed, partial(_run_loop, code))},
        numba=False,
    )


def _one_row_case(name: str, peer: Any) -> Case:
    def load() -> tuple[Any, Any, Any]:
        rng = np.random.default_rng(3)
        X = rng.normal(size=(TRAINING_ROWS, 20))
        y = X[:, :4].sum(axis=1) + rng.normal(size=TRAINING_ROWS)
        return X, (y > 0) * 1 if is_classifier(peer) else y, rng.normal(size=(1, 20)) + 0.5

    def predicting(estimator: Any, data: Any) -> Callable[[], Any]:
        X, y, row = data
        call = partial(clone(estimator).fit(X, y).predict, row)
        call()
        return call

    return Case(
        family="one row",
        name=name,
        load=load,
        check=lambda data, answer: np.testing.assert_allclose(answer, predicting(peer, data)()),
        ours=lambda data: predicting(getattr(nearplane, name)(), data),
        peers={"scikit-learn": partial(predicting, peer)},
    )


test_speed = suite(
    [
        _one_row_case("LinearRegression", linear_model.LinearRegression()),
        *(_one_row_case(name, peer) for name, peer in MODELS.values()),
        *(
            _case(peer, code, "logistic", 6_000_000, suffix)
            for peer, code in (("pandas", PANDAS_LOOP), ("Polars", POLARS_LOOP))
            for suffix in ("csv", "parquet")
        ),
        _case("pandas", PANDAS_LOOP, "logistic", 3_000_000, "csv", "covertype"),
        _case("pandas", PANDAS_LOOP, "SVC", 1_000_000, "csv", "pendigits"),
        _case("pandas", PANDAS_LOOP, "SVC", 1_000_000, "csv"),
        _case("pandas", PANDAS_LOOP, "k-NN", 3_000_000, "csv"),
    ]
)


def _peak_megabytes(*arguments: Any) -> int:
    # A child's resource usage would include what its parent had at the fork.
    code = (
        "import sys; from nearplane.cli import main; assert main(sys.argv[1:]) == 0; "
        "print(*(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)])) // 1000


def print_peak_memory() -> None:
    print("| rows | input | predict | least-squares fit |\n| --- | --- | --- | --- |")
    for suffix in ("csv", "parquet"):
        for n_rows in (600_000, 6_000_000, 60_000_000):
            job = _job("logistic", n_rows, suffix)
            fit = ["fit", job.source, "-m", "least-squares", "-t", "x0", "-o", _path("m.npl"), "-q"]
            peaks = _peak_megabytes(*_predict_arguments(job)), _peak_megabytes(*fit)
            print(f"| {n_rows / 1e6:g}M | {suffix} | {peaks[0]} MB | {peaks[1]} MB |", flush=True)
            job.source.unlink()


if __name__ == "__main__":
    print_peak_memory()

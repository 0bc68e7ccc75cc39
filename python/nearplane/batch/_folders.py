"""Predicting a folder of Parquet files one file at a time, here or on a Dask cluster."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nearplane._progress import progress_bar
from nearplane.batch._job import PredictionJob
from nearplane.batch._report import PredictionReport
from nearplane.batch._tables import FilePath, parquet_files
from nearplane.batch._tables.parquet import stored_frames
from nearplane.batch._writing import STANDARD_OUTPUT, names_a_table, write_frames
lazy from nearplane.batch.cluster._files import run_on_cluster


def predict_folder(
    job: PredictionJob, source: Path, destination: FilePath, scheduler: Any, progress: bool | None
) -> PredictionReport:
    """Write a file for each of `source`'s into a hidden folder, and then rename or join them."""
    if not source.is_dir() or destination == STANDARD_OUTPUT:
        source.stat()
        raise ValueError("A cluster needs a folder of Parquet files, and a path to write to (-o).")
    folder, target = source.resolve(), Path(destination).resolve()
    joined = names_a_table(destination)
    if not joined and target.exists() and (target.is_file() or any(target.iterdir())):
        raise ValueError(f"{destination} already exists. Remove it, or name a new folder.")
    report = PredictionReport()
    with _hidden_folder_beside(target) as staging:
        files = {path: staging / path.relative_to(folder) for path in parquet_files(folder)}
        for output in files.values():
            output.parent.mkdir(parents=True, exist_ok=True)
        if scheduler is None:
            reports = (job.run(*pair) for pair in files.items())
        else:
            reports = run_on_cluster(job, files, scheduler)
        with closing(reports), progress_bar(progress, len(files), source.name, "file") as advance:
            for part in reports:
                report.add(part)
                advance(1)
        if joined:
            frames = (frame for path in files.values() for frame in stored_frames(path))
            report.n_formulas = write_frames(frames, destination, job.allow_formulas)
        else:
            # A worker that was killed leaves its unfinished file behind.
            for leftover in staging.rglob(".*.tmp"):
                leftover.unlink()
            os.replace(staging, target)
    return report


@contextmanager
def _hidden_folder_beside(target: Path) -> Iterator[Path]:
    folder = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    folder.mkdir()
    try:
        yield folder
    finally:
        # Workers may still be finishing a file, so one attempt can leave something.
        for _ in range(3):
            shutil.rmtree(folder, ignore_errors=True)

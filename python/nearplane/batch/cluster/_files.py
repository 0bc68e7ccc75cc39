"""Sharing out files among a cluster's workers."""

import warnings
from collections.abc import Generator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client
from distributed.protocol import pickle

from nearplane.batch._job import PredictionJob
from nearplane.batch._report import PredictionReport


def run_on_cluster(
    job: PredictionJob, files: dict[Path, Path], scheduler: Any
) -> Generator[PredictionReport]:
    """Run `job` from each source to its destination. A task that is lost is simply run again."""
    connected = isinstance(scheduler, Client)
    with nullcontext(scheduler) if connected else Client(scheduler, set_as_default=False) as client:
        if not client.nthreads():
            warnings.warn("The cluster has no workers yet; waiting for one.", stacklevel=2)
        # As a task rather than scattered data, which would be lost with the workers that hold it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            shared_job = client.submit(pickle.loads, pickle.dumps(job), pure=False)
        futures = [client.submit(_run, shared_job, *pair, pure=False) for pair in files.items()]
        try:
            for future in futures:
                yield _result_of(future)
        finally:
            client.cancel(futures)


def _run(job: PredictionJob, source: Path, destination: Path) -> PredictionReport:
    if not (source.exists() and destination.parent.exists()):
        raise ValueError(f"A worker cannot see {source} and the output folder at those paths.")
    return job.run(source, destination)


def _result_of(future: Any) -> PredictionReport:
    while not future.done():
        with suppress(TimeoutError):  # A wait with no limit would not hear Ctrl-C.
            future.exception(timeout=0.1)
    return future.result()

"""From a file of rows to a file of predictions."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nearplane.batch._folders import predict_folder
from nearplane.batch._job import PredictionJob
from nearplane.batch._model import TableModel
from nearplane.batch._report import PredictionReport
from nearplane.batch._tables import Column, FilePath, ReadOptions, column_list
from nearplane.batch._writing import check_destination, names_a_table


def predict_file(
    model: Any,
    source: FilePath,
    destination: FilePath,
    *,
    keep: Column | Iterable[Column] = (),
    drop: Column | Iterable[Column] = (),
    probabilities: bool = False,
    scores: bool = False,
    allow_formulas: bool = False,
    scheduler: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> PredictionReport:
    """Predict each row of a file of any size, in bounded memory.

    Parameters
    ----------
    model : TableModel, fitted estimator, or the path of a model file
    source : path
        CSV, TSV or LIBSVM text (also compressed), Parquet, .npy, or a folder of Parquet files.
    destination : path
        A .csv, .tsv, .csv.gz or .parquet file, or "-" for standard output. For a folder it may be
        a new folder, which gets a file for each of the source's. It appears only when complete.
    keep : names or positions, default=()
        Columns to copy, unchanged, in front of the column "prediction".
    drop : names or positions, default=()
        Columns to pass over when the model or the file has no column names.
    probabilities : bool, default=False
        Add a column "probability_LABEL" for each class.
    scores : bool, default=False
        Add the decision function: "score" for two classes, else "score_LABEL".
    allow_formulas : bool, default=False
        In CSV and TSV output, text that a spreadsheet would run, such as "=A1", gets an apostrophe
        in front and is counted in the report. True writes it as it stands.
    scheduler : str or distributed.Client, default=None
        A Dask cluster that shares out the files of a folder. Its workers must see both paths.
    progress : bool, default=None
        Whether to show a progress bar. By default a long job shows one on a terminal.
    **options
        `format`, `separator`, `decimal`, `header`, `encoding`, `missing` and `zero_based` say
        what the file's content leaves open.

    Returns
    -------
    PredictionReport
        The number of rows, and of missing numbers and unseen categories.

    Raises
    ------
    ValueError
        If a column is absent or a row cannot be read. The message names the line and column.
    """
    check_destination(destination, source, model)
    job = PredictionJob(
        TableModel.of(model),
        column_list(keep),
        column_list(drop),
        probabilities,
        scores,
        allow_formulas,
        ReadOptions(**options),
    )
    if scheduler is not None or (Path(source).is_dir() and not names_a_table(destination)):
        return predict_folder(job, Path(source), destination, scheduler, progress)
    return job.run(source, destination, progress)

"""Fitting, predicting and evaluating on files of any size. Needs the `io` extra."""

from nearplane._extras import require_extra

require_extra("io", "polars", "pyarrow")

from nearplane.batch._evaluate import evaluate_file  # noqa: E402
from nearplane.batch._model import TableModel  # noqa: E402
from nearplane.batch._predict import predict_file  # noqa: E402
from nearplane.batch._report import PredictionReport  # noqa: E402
from nearplane.batch._training import fit_file  # noqa: E402

__all__ = ["PredictionReport", "TableModel", "evaluate_file", "fit_file", "predict_file"]

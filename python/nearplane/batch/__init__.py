"""Fitting, predicting and evaluating on files of any size. Needs the `io` extra."""

from nearplane._extras import require_extra
lazy from nearplane.batch._evaluate import evaluate_file
lazy from nearplane.batch._model import TableModel
lazy from nearplane.batch._predict import predict_file
lazy from nearplane.batch._report import PredictionReport
lazy from nearplane.batch._training import fit_file

require_extra("io", "polars", "pyarrow")

__all__ = ["PredictionReport", "TableModel", "evaluate_file", "fit_file", "predict_file"]

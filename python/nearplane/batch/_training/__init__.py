"""Fitting a model to a raw table."""

from nearplane.batch._training.fit import fit_file

__all__ = ["fit_file"]

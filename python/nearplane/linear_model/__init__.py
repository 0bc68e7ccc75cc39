"""Least squares, logistic regression and the perceptron."""

from nearplane.linear_model._logistic import LogisticRegression

__all__ = ["LogisticRegression"]

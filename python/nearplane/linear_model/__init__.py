"""Least squares, logistic regression and the perceptron."""

from nearplane.linear_model._logistic import LogisticRegression
from nearplane.linear_model._perceptron import Perceptron
from nearplane.linear_model._summary import Summary

__all__ = ["LogisticRegression", "Perceptron", "Summary"]

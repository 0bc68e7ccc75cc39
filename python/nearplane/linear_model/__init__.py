"""Least squares, logistic regression and the perceptron."""

from nearplane.linear_model._least_squares.classifier import LeastSquaresClassifier
from nearplane.linear_model._least_squares.regression import LinearRegression
from nearplane.linear_model._least_squares.ridge import Ridge
from nearplane.linear_model._least_squares.state import LeastSquaresState
from nearplane.linear_model._logistic import LogisticRegression
from nearplane.linear_model._perceptron import Perceptron
from nearplane.linear_model._summary import Summary

__all__ = [
    "LeastSquaresClassifier",
    "LeastSquaresState",
    "LinearRegression",
    "LogisticRegression",
    "Perceptron",
    "Ridge",
    "Summary",
]

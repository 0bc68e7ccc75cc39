"""The Numba back end: the plain form of each algorithm, short enough to read as its definition."""

from nearplane._backend.fallback import arrays, linear, loss, perceptron, scan, svm, tree

__all__ = ["arrays", "linear", "loss", "name", "perceptron", "scan", "svm", "tree"]

name = "numba"

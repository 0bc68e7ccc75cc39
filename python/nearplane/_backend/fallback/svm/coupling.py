"""Class probabilities from those of pairs."""

import numpy as np

from nearplane._threads import single_threaded_blas
from nearplane._types import Doubles


def couple(wins: Doubles, n_classes: int, threads: int) -> Doubles:
    first, second = np.triu_indices(n_classes, 1)
    beaten = np.zeros((len(wins), n_classes, n_classes))
    beaten[:, second, first], beaten[:, first, second] = wins, 1 - wins
    # On the constraint, adding 1 to every element changes no minimum, and it makes the matrix
    # positive definite.
    matrix = 1 - beaten * beaten.transpose(0, 2, 1)
    classes = np.arange(n_classes)
    matrix[:, classes, classes] += np.einsum("qij,qij->qi", beaten, beaten)
    with single_threaded_blas():
        solutions = np.linalg.solve(matrix, np.ones((len(wins), n_classes, 1)))
    return np.asarray(solutions[:, :, 0], np.float64)

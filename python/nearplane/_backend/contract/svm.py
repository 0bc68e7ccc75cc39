"""Kernel support vector machines. Rows are float64.

Classification and regression share one dual problem, in signed coefficients:

    minimise  1/2 coef' K coef - target' coef + epsilon sum |coef|
    subject to  sum coef = 0  and  lower <= coef <= upper,  where lower <= 0 <= upper.

Its gap is the largest rate at which raising one coefficient and lowering another reduces that.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from nearplane._backend.contract.arrays import Rows
from nearplane._types import Codes, Doubles, Indices

KERNEL_KINDS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED = range(5)
# The progress that `solve` reports for each problem and scale.
PROGRESS_STEPS = 100
OVERFLOW_MESSAGE = (
    "The dual coefficients or intercepts are not finite: the kernel's values overflow. Scale the "
    "features, or lower gamma, degree or C."
)

# Kind, degree, gamma and coef0. The linear kernel has gamma = 1; it and RBF have coef0 = 0.
type Kernel = tuple[int, int, float, float]


class Duals(NamedTuple):
    """Problems on the same rows, end to end: problem p has the entries offsets[p]:offsets[p + 1].

    An entry whose bounds are both zero is held out: it is only predicted.
    """

    offsets: Indices
    rows: Indices
    target: Doubles
    lower: Doubles
    upper: Doubles
    start: Doubles | None  # Feasible at the first scale; None for zeros.
    epsilon: float
    max_iter: Indices  # For each problem.


class SolverOptions(NamedTuple):
    tol: float
    cache_bytes: int  # For all threads together. It changes the time and not the result.
    shrinking: bool


class SvmBackend(Protocol):
    def solve(
        self,
        X: Rows,
        kernel: Kernel,
        duals: Duals,
        scales: Doubles,
        options: SolverOptions,
        threads: int,
        progress: Callable[[int], object] | None,
    ) -> tuple[Doubles, Doubles, Doubles, Doubles, Indices]:
        """Solve each problem by SMO, with its bounds multiplied by each of the rising `scales`.

        Returns, with a row for each scale, coef and K coef for each entry, and the intercept, gap
        and steps of each problem. A gap is above `tol` only if the steps ran out or float64
        cannot resolve it. For a precomputed kernel `X` is the square matrix of its values.
        """

    def values(
        self, X: Rows, kernel: Kernel, rows: Indices, columns: Indices, threads: int
    ) -> Doubles:
        """The matrix of K(X[row], X[column]), for a kernel that is not precomputed."""

    def decide(
        self,
        vectors: Rows | None,
        kernel: Kernel,
        coef: Doubles,
        group_sizes: Codes,
        intercept: Doubles,
        queries: Rows,
        signs_only: bool,
        threads: int,
    ) -> Doubles:
        """Each query's decision value for each pair of classes: (0, 1), (0, 2), ..., (1, 2), ...

        The vectors are grouped by class. Row r of `coef` holds a vector's coefficient in its pair
        with the r-th of the other classes; a regressor has one row and one group. Vectors and
        queries are both dense or both sparse; for a precomputed kernel the queries are their
        values with the vectors. With `signs_only`, only the signs need be right.
        """

    def tally(self, decisions: Doubles, n_classes: int, threads: int) -> Doubles:
        """Each class's votes, plus its summed decision values s squeezed to s / (3 |s| + 3).

        A pair votes for its second class if its value is negative.
        """

    def couple(self, wins: Doubles, n_classes: int, threads: int) -> Doubles:
        """A multiple of the p that sum to one and minimise the sum of (r_ji p_i - r_ij p_j)^2.

        `wins` holds r_ij for each pair: the probability of its first class, and 1 - r_ji.
        """

"""Passes over the rows of X that linear models share. All sums are in float64 or better.

Unlike elsewhere, a dense X may have any strides.
"""

from typing import NamedTuple, Protocol

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._types import Array, Doubles, Indices


class CglsProblem(NamedTuple):
    """Weighted least squares on X - mean, plus alpha |coef|^2."""

    # A row for each.
    targets: Doubles
    weights: Doubles
    mean: Doubles
    # Those of the columns, with the penalty; zero for a column to ignore.
    norms: Doubles
    # The diagonal preconditioner.
    scaling: Doubles
    alpha: float


class LinearBackend(Protocol):
    def scores(
        self, X: Rows, coef: Doubles, intercept: Doubles, threads: int
    ) -> tuple[Doubles, bool]:
        """`X @ coef.T + intercept`, and whether all of it is finite.

        It is not if X holds a NaN or an infinity, so X needs no check beforehand. The columns of
        a sparse row may be in any order, and may repeat.
        """

    def best_classes(
        self, X: Rows, coef: Doubles, intercept: Doubles, threads: int
    ) -> tuple[Indices, bool]:
        """As `scores`, reduced to each row's first highest; a lone score gives 1 if positive."""

    def gram(
        self,
        X: Rows,
        targets: Doubles | None,
        weights: Doubles | None,
        subset: Indices | None,
        shift: Doubles,
        threads: int,
    ) -> tuple[Doubles, Doubles]:
        """Weighted products of the columns of Z = [X - shift[:d], 1, targets - shift[d:]].

        Returns the first d + 1 columns of Z' W Z, and the rest of its diagonal. Only the rows
        listed in `subset` count, if it is given. `weights` are not negative and, like `targets`,
        have an entry for every row of X. For sparse X, `shift[:d]` must be zero.
        """

    def residual_products(
        self,
        X: Rows,
        targets: Doubles | None,
        weights: Doubles | None,
        high: Doubles,
        low: Doubles,
        shift: Doubles,
        threads: int,
    ) -> Doubles:
        """For each row of `high + low`, the weighted products of r with [X - shift, 1, r].

        Such a row holds coefficients and then an intercept, and r is their residual from the
        same column of `targets`, or from zero if there is no such column. Everything is computed
        with twice the digits of a float64 and rounded at the end.
        """

    def cgls(
        self, X: Csr, problem: CglsProblem, coef: Doubles, tol: float, max_iter: int, threads: int
    ) -> tuple[Indices, Array]:
        """Run conjugate gradients on a float64 X, from each row of `coef` and in place.

        Returns each target's iterations, and whether it converged: whether its coefficients would
        be exact if the columns changed by a share `tol` of their norms. NaN counts as converged.
        """

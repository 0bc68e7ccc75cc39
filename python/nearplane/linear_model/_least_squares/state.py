"""Everything that least squares needs to know about any number of rows, in O(d^2) numbers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from nearplane._state import Persistent
from nearplane._threads import single_threaded_blas, thread_count
from nearplane._types import Array, DataLike, Doubles
from nearplane._validation import check_matrix, check_sample_weight, check_targets, require_finite
from nearplane.linear_model._least_squares.factors import (
    cholesky,
    column_norms,
    scaled_products,
    solve_triangular,
)
from nearplane.linear_model._least_squares.problem import Problem, gram_sums

# Up to this amplification, a Cholesky factor is within a digit or two of a QR factor.
_HARMLESS_AMPLIFICATION = 1e3
_BLOCK_VALUES = 1 << 16
_QR_PANEL = 32
# Up to this width, one reflection at a time is quicker than panels: over twice at ten columns.
_MAX_UNBLOCKED = 64
# A state is dense: past this many features, sparse rows would take gigabytes and minutes.
_MAX_SPARSE_FEATURES = 8192


@dataclass(frozen=True, eq=False)
class LeastSquaresState(Persistent):
    """A summary of rows from which least squares can be solved as accurately as by QR.

    Make one for each chunk with `from_rows`, combine them in any order with `merge`, and pass the
    result to an estimator's `fit_state`. States are immutable, and pickle.

    Attributes
    ----------
    factor : ndarray of shape (at most n_features, n_features + n_targets)
        Rows whose products equal those of the weighted, centred rows of `[X, y]`, apart from
        the part of `y` that `X` cannot explain.
    residual_norms : ndarray of shape (n_targets,)
        The size of that part.
    shift, offset : ndarray of shape (n_features + n_targets,)
        The weighted means, as a sum that has more digits than one float.
    total_weight : float
    n_rows : int
        The rows of positive weight.
    centred : bool
        False if the means are unknown, as they are after a `fit` without an intercept.
    flat_target : bool
        Whether `y` had one dimension.
    """

    factor: Doubles
    residual_norms: Doubles
    shift: Doubles
    offset: Doubles
    total_weight: float
    n_rows: int
    centred: bool = True
    flat_target: bool = False

    @property
    def n_features(self) -> int:
        return len(self.shift) - len(self.residual_norms)

    @property
    def mean(self) -> Doubles:
        return self.shift + self.offset

    @staticmethod
    def from_rows(X: DataLike, y: DataLike, sample_weight: DataLike = None) -> LeastSquaresState:
        """Summarise a chunk.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,) or None, default=None
        """
        X = check_matrix(X, finite=False, any_layout=True)
        y = check_targets(y, X.shape[0], multi_output=True)
        weights = check_sample_weight(sample_weight, len(y))
        with single_threaded_blas():
            state = summarise(Problem(X, y.reshape(len(y), -1), weights, True, thread_count()))
        return replace(state, flat_target=y.ndim == 1)

    def merge(self, other: LeastSquaresState) -> LeastSquaresState:
        """Return the state of the rows of both."""
        shapes = [(state.n_features, len(state.residual_norms)) for state in (self, other)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "Cannot merge rows that have {} features and {} targets with rows that have {} "
                "and {}.".format(*shapes[0], *shapes[1])
            )
        with single_threaded_blas():
            return _merge(self, other)

    def mapped(self, A: DataLike, B: DataLike = None) -> LeastSquaresState:
        """Return the state of the rows `X @ A` and `y @ B`; None leaves the targets as they are.

        This selects, rescales or adds columns after the rows have gone by. A target that mixes
        several of the old ones has an unknown residual, so its `summary` is NaN.
        """
        width, n_targets = self.n_features, len(self.residual_norms)
        features = np.asarray(A, np.float64)
        targets = np.eye(n_targets) if B is None else np.asarray(B, np.float64)
        if (features.shape[:-1], targets.shape[:-1]) != ((width,), (n_targets,)):
            raise ValueError(f"A and B must be matrices with {width} and {n_targets} rows.")

        def apply(values: Doubles) -> Doubles:
            return np.hstack([values[..., :width] @ features, values[..., width:] @ targets])

        with single_threaded_blas():
            unmixed = np.count_nonzero(targets, axis=0) <= 1
            state = replace(
                self,
                residual_norms=np.where(unmixed, self.residual_norms @ np.abs(targets), np.nan),
                shift=apply(self.shift),
                offset=apply(self.offset),
                flat_target=self.flat_target and targets.shape[1] == 1,
            )
            return _with_rows(state, [apply(self.factor)])


def summarise(problem: Problem) -> LeastSquaresState:
    """The state of a problem's rows by the quickest route that is as accurate as QR."""
    width = problem.X.shape[1]
    if width > _MAX_SPARSE_FEATURES and not isinstance(problem.X, np.ndarray):
        raise ValueError(
            f"Sparse rows can be fitted in chunks with up to {_MAX_SPARSE_FEATURES} features; X "
            f"has {width}. Pass all the rows to fit instead."
        )
    tall = problem.n_rows > 2 * width
    return (_by_cholesky(problem) if tall else None) or summarise_by_qr(problem)


def summarise_by_qr(problem: Problem) -> LeastSquaresState:
    n_rows, width = problem.X.shape
    step = max(4 * width, _BLOCK_VALUES // (width + problem.Y.shape[1]))
    state = None
    for begin in range(0, n_rows, step):
        rows = slice(begin, begin + step)
        X, Y = problem.X[rows], problem.Y[rows]
        weights = None if problem.weights is None else problem.weights[rows]
        require_finite(X)
        if weights is None or weights.any():
            block = _centred_rows(X if isinstance(X, np.ndarray) else X.toarray(), Y, weights)
            state = _with_rows(block, [block.factor]) if state is None else _merge(state, block)
    assert state is not None
    if not (np.isfinite(state.factor).all() and np.isfinite(state.total_weight)):
        raise ValueError("Sums of X, y or sample_weight overflow float64. Scale them down.")
    return state if problem.centred else about_origin(state)


def about_origin(state: LeastSquaresState) -> LeastSquaresState:
    """The same rows, for a model with no intercept."""
    if not state.centred:
        return state
    zeros = np.zeros(len(state.shift))
    rows = [state.factor, state.total_weight**0.5 * state.mean[None]]
    return _with_rows(replace(state, shift=zeros, offset=zeros, centred=False), rows)


def _by_cholesky(problem: Problem) -> LeastSquaresState | None:
    width = problem.X.shape[1]
    sums = gram_sums(problem)
    if sums is None or not sums.squares[:width].all():
        return None
    scale = np.sqrt(sums.squares[:width])
    R, amplification = cholesky(scaled_products(sums.products[:width], scale, 0))
    if amplification > _HARMLESS_AMPLIFICATION:
        return None
    explained = solve_triangular(R, (sums.products[width:] / scale).T, transposed=True)
    squares = sums.squares[width:]
    residuals = squares - sums.total_weight * sums.offset[width:] ** 2 - (explained**2).sum(axis=0)
    if (residuals * _HARMLESS_AMPLIFICATION**2 < squares).any():
        return None
    factor = np.hstack([R * scale, explained])
    return LeastSquaresState(
        factor, np.sqrt(residuals), sums.shift, sums.offset, sums.total_weight, problem.n_rows
    )


@np.errstate(over="ignore", invalid="ignore")
def _centred_rows(X: Array, Y: Doubles, weights: Doubles | None) -> LeastSquaresState:
    """A state whose factor is the rows themselves, however many there are."""
    shape = (len(X), X.shape[1] + Y.shape[1])
    # NumPy's loops are quick only along the longer side.
    rows = np.concatenate([X, Y], 1, out=np.empty(shape, order="F" if shape[0] > shape[1] else "C"))
    if weights is not None and not weights.all():
        rows, weights = rows[weights > 0], weights[weights > 0]
    total = float(len(rows) if weights is None else weights.sum())
    shares = np.full(len(rows), 1 / total) if weights is None else weights / total
    shift = shares @ rows
    rows -= shift
    offset = shares @ rows
    # Centred rows sum to zero. A Householder reflection folds the first into the rest, so that
    # rounding cannot pass for one more dimension.
    rows[1:] -= offset + (rows[0] - offset) / (1 + shares[0] ** -0.5)
    factor = rows[1:] if weights is None else rows[1:] * np.sqrt(weights[1:, None])
    return LeastSquaresState(factor, np.zeros(Y.shape[1]), shift, offset, total, len(rows))


@np.errstate(over="ignore", invalid="ignore")
def _merge(a: LeastSquaresState, b: LeastSquaresState) -> LeastSquaresState:
    if not (a.centred and b.centred):
        a, b = about_origin(a), about_origin(b)
    if b.total_weight > a.total_weight:  # Moving the mean only a short way keeps its digits.
        a, b = b, a
    total = a.total_weight + b.total_weight
    gap = (b.shift - a.shift) + (b.offset - a.offset)
    offset = a.offset + gap * (b.total_weight / total)
    shift = a.shift + offset
    state = LeastSquaresState(
        a.factor,
        np.hypot(a.residual_norms, b.residual_norms),
        shift,
        offset - (shift - a.shift),
        total,
        a.n_rows + b.n_rows,
        a.centred,
        a.flat_target and b.flat_target,
    )
    between = [(a.total_weight / total * b.total_weight) ** 0.5 * gap[None]] * a.centred
    return _with_rows(state, [a.factor, b.factor, *between])


def _with_rows(state: LeastSquaresState, parts: list[Doubles]) -> LeastSquaresState:
    """Replace the factor by the stacked `parts`, reduced by QR if they outnumber the features."""
    width, height = state.n_features, sum(map(len, parts))
    if height <= width:
        return replace(state, factor=parts[0] if len(parts) == 1 else np.vstack(parts))
    rows = np.concatenate(parts, out=np.empty((height, len(state.shift)), order="F"))
    features, targets = rows[:, :width], rows[:, width:]
    if width <= _MAX_UNBLOCKED:
        V, tau, _, _ = lapack.dgeqrf(features, overwrite_a=True)
        workspace = _QR_PANEL * max(targets.shape[1], 1)
        targets, _, _ = lapack.dormqr("L", "T", V, tau, targets, workspace, overwrite_c=True)
    else:
        V, T, _ = lapack.dgeqrt(_QR_PANEL, features, overwrite_a=True)
        targets, _ = lapack.dgemqrt(V, T, targets, trans="T", overwrite_c=True)
    return replace(
        state,
        factor=np.hstack([np.triu(V[:width]), targets[:width]]),
        residual_norms=np.hypot(state.residual_norms, column_norms(targets[width:])),
    )

"""What SVC and SVR share: reading the data, storing a solution and evaluating it."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import ConvergenceWarning

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import as_rows
from nearplane._backend.contract.svm import (
    KERNEL_KINDS,
    LINEAR,
    POLY,
    PRECOMPUTED,
    PROGRESS_STEPS,
    Kernel,
)
from nearplane._base import Estimator
from nearplane._progress import progress_bar
from nearplane._threads import thread_count
from nearplane._types import Array, Codes, DataLike, Doubles, Features
from nearplane._validation import as_dense, check_features, check_matrix, map_blocks
from nearplane._validation.parameters import (
    BOOLEAN,
    CALLABLE,
    N_JOBS,
    VERBOSE,
    Rule,
    integer,
    one_of,
    real,
)
from nearplane.svm._kernels import (
    TrainingRows,
    densified,
    expand_features,
    make_kernel,
    resolve_gamma,
    training_rows,
)
from nearplane.svm._problems import Task
from nearplane.svm._smo import UNLIMITED, Settings, Solution

# Beyond this many elements, the normal vectors of a sparse linear model are not written out.
MAX_NORMALS_SIZE = 1 << 24


class KernelMachine(Estimator):
    """Base of the kernel support vector machines."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "C": real(0, ends="(]"),
        "kernel": one_of(*KERNEL_KINDS) | CALLABLE,
        "degree": integer(0, 2**31 - 1),
        "gamma": one_of("scale", "auto") | real(0, ends="[)"),
        "coef0": real(),
        "shrinking": BOOLEAN,
        "tol": real(0),
        "cache_size": real(0),
        "verbose": VERBOSE,
        "max_iter": integer(-1),
        "warm_start": BOOLEAN,
        "n_jobs": N_JOBS,
    }

    C: float
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    verbose: bool | int
    max_iter: int
    warm_start: bool
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def coef_(self) -> Any:
        """The normal vector of each separating plane, read-only; for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        self._check_fitted()
        if self._kernel[0] != LINEAR:
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        normals = self._normals
        if issparse(self.support_vectors_):
            normals = type(self.support_vectors_)(normals)
            normals.data = _read_only(normals.data)
            return normals
        return _read_only(normals)

    def _read_training_input(self, X: DataLike) -> Features:
        """Validate `X`. For a callable kernel, return its matrix on `X`."""
        self._fit_input: Any = None
        if callable(self.kernel):
            for stale in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(stale, None)
            self._fit_input = X.copy() if hasattr(X, "copy") else X
            return self._call_kernel(self._fit_input)
        if self.kernel == "precomputed" and issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        X = check_features(self, X, reset=True, dtype=np.float64)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} "
                "matrix."
            )
        return X

    def _call_kernel(self, X: DataLike) -> Doubles:
        values = self.kernel(X, self._fit_input)
        values = check_matrix(as_dense(values, "The kernel's result"), dtype=np.float64)
        expected = tuple(np.shape(A)[0] if issparse(A) else len(A) for A in (X, self._fit_input))
        if values.shape != expected:
            raise ValueError(f"The kernel returned shape {values.shape}; expected {expected}.")
        matrix: Doubles = values
        return matrix

    def _choose_kernel(self, X: Features, weights: Doubles | None) -> Kernel:
        uses_gamma = self.kernel in ("poly", "rbf", "sigmoid")
        gamma = resolve_gamma(self.gamma, X, weights) if uses_gamma else 0.0
        return make_kernel(self.kernel, self.degree, gamma, self.coef0)

    def _training_rows(self, X: Features, weights: Doubles | None) -> TrainingRows:
        X = densified(X)
        return training_rows(X, self._choose_kernel(X, weights))

    def _settings(self) -> Settings:
        return Settings(
            float(self.tol),
            UNLIMITED if self.max_iter < 0 else min(int(self.max_iter), UNLIMITED),
            int(min(float(self.cache_size) * 2**20, UNLIMITED)),
            bool(self.shrinking),
            thread_count(self.n_jobs),
        )

    def _start(self, task: Task, sign: int) -> Doubles | None:
        """The last fit's coefficients, made feasible, if a warm start is wanted and possible."""
        if not (self.warm_start and len(getattr(self, "_n_support", ())) == task.n_groups):
            return None
        coef = sign * task.from_matrix(self.support_, self._dual_coef)
        return task.problems.feasible(coef, self.C)

    @contextmanager
    def _progress(self, n_problems: int) -> Iterator[Callable[[int, int], object]]:
        """Yield a function of the problems solved in earlier calls, and this call's progress."""
        name, shown = type(self).__name__, 0
        with progress_bar(bool(self.verbose), n_problems * PROGRESS_STEPS, name, "%") as advance:

            def report(earlier: int, progress: int) -> None:
                nonlocal shown
                before, shown = shown, max(shown, earlier * PROGRESS_STEPS + progress)
                advance(shown - before)

            yield report

    def _store(
        self, X: Features, data: TrainingRows, task: Task, solution: Solution, sign: int
    ) -> None:
        """Set the fitted attributes. `sign` multiplies the decision function."""
        self._kernel = data.kernel
        self._gamma = data.kernel[2]  # Code written for scikit-learn finds the value used here.
        self.shape_fit_ = X.shape
        self.support_, self._dual_coef = task.to_matrix(sign * solution.coef)
        self.dual_coef_: Any = self._dual_coef
        self.intercept_ = sign * solution.intercept
        counts = np.bincount(task.groups[self.support_], minlength=task.n_groups)
        self._n_support = self.n_support_ = counts.astype(np.int32)
        self._store_vectors(X, data)
        self._normals: Any = None
        if data.kernel[0] == LINEAR or solution.normals:
            vectors = self._vectors if data.centre is None else self._vectors - data.centre
            features = expand_features(vectors, data.kernel)
            self._normals = sign * _normal_vectors(features, self.support_, task, solution)
        if data.centre is not None:
            self.intercept_ -= (self._normals * data.centre).sum(axis=1)
        self.dual_objective_ = solution.objective(task.problems)
        self.optimality_gap_ = solution.gap.copy()
        with np.errstate(divide="ignore"):
            self.margin_ = 2 / np.sqrt(np.maximum(solution.squared_norms(task.problems), 0))
        self.fit_status_ = int(self._warn_if_unfinished(solution))

    def _store_vectors(self, X: Features, data: TrainingRows) -> None:
        precomputed = data.kernel[0] == PRECOMPUTED
        self.support_vectors_: Any = np.empty((0, 0)) if precomputed else X[self.support_]
        # The same vectors in the form that was faster to train on.
        self._vectors = self.support_vectors_
        if issparse(X):
            self.dual_coef_ = type(X)(self._dual_coef)
            if not issparse(data.X):
                self._vectors = X[self.support_].toarray()

    def _warn_if_unfinished(self, solution: Solution) -> bool:
        gap = solution.gap.max()
        if gap <= self.tol:
            return False
        if 0 <= self.max_iter <= solution.n_iter.max():
            message = (
                f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing "
                f"your data with StandardScaler or MinMaxScaler. The optimality gap is {gap:.2g}."
            )
        elif gap > 1e-6:
            message = (
                f"Rounding stopped the solver at an optimality gap of {gap:.2g} (tol={self.tol}). "
                "Centre and scale the data, or lower C."
            )
        else:
            return False
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return True

    def _map_decisions(
        self,
        X: DataLike,
        finish: Callable[[Doubles], Array],
        *,
        signs_only: bool = False,
        row_bytes: int = 0,
    ) -> Array:
        """Apply `finish`, which needs `row_bytes` a row, to the decision values of each block."""
        self._check_fitted()
        threads = thread_count(self.n_jobs)
        if self._fit_input is not None:
            return finish(self._decide(self._call_kernel(X), signs_only, threads))
        if type(X) is not np.ndarray and issparse(X):
            if not issparse(self.support_vectors_):
                raise ValueError(
                    f"cannot use sparse input in {type(self).__name__!r} trained on dense data"
                )
            row_bytes += 0 if issparse(self._vectors) else 8 * X.shape[1]
        row_bytes += 8 * len(self.intercept_)
        if self._kernel[0] == POLY and self._normals is not None:
            row_bytes += 16 * self._normals.shape[1]
        return map_blocks(
            self,
            X,
            lambda block: finish(self._decide(block, signs_only, threads)),
            row_bytes=row_bytes,
            dtype=np.float64,
        )

    def _decide(self, X: Features, signs_only: bool, threads: int) -> Doubles:
        decisions = self._evaluate(X, signs_only, threads)
        if not get_backend().arrays.all_finite(decisions.ravel(), threads):
            raise ValueError("X has values so large that the kernel overflows float64.")
        return decisions

    def _evaluate(self, X: Features, signs_only: bool, threads: int) -> Doubles:
        backend, vectors = get_backend(), self._vectors
        if isinstance(self._normals, np.ndarray):
            features = as_rows(expand_features(X, self._kernel))
            return backend.linear.scores(features, self._normals, self.intercept_, threads)[0]
        if self._kernel[0] == PRECOMPUTED:
            X = X.take(self.support_, axis=1)
        elif isinstance(vectors, np.ndarray) != isinstance(X, np.ndarray):
            X = X.toarray() if issparse(X) else csr_array(X)
        return backend.svm.decide(
            as_rows(vectors),
            self._kernel,
            self._dual_coef,
            self._n_support,
            self.intercept_,
            as_rows(X),
            signs_only,
            threads,
        )


def _normal_vectors(features: Features, support: Codes, task: Task, solution: Solution) -> Any:
    """Each problem's sum of coefficients times features, or the more exact one already found."""
    problems, used = task.problems, (solution.coef != 0).nonzero()[0]
    columns = task.columns_of(support)[problems.rows[used]]
    if len(problems.sizes) == 1 and not issparse(features):
        normals = np.einsum("i,ij->j", solution.coef[used], features)[None]
    else:
        parts = (solution.coef[used], columns, used.searchsorted(problems.offsets))
        normals = csr_array(parts, shape=(len(problems.sizes), len(support))) @ features
    if issparse(normals):
        if normals.shape[0] * normals.shape[1] > MAX_NORMALS_SIZE and not solution.normals:
            return normals
        normals = normals.toarray()
    for p, normal in solution.normals.items():
        normals[p] = normal
    return normals


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view

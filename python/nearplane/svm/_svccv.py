"""Choosing C and gamma by cross-validation, with the folds and the values of C solved together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearplane._backend.contract.svm import Kernel
from nearplane._tuning import Predictions, Search, SearchClassifier, SearchEstimator, grid_of
from nearplane._types import Doubles, Features
from nearplane._validation.parameters import NONE, Rule, real
from nearplane.svm._base import KernelMachine
from nearplane.svm._kernels import densified, training_rows
from nearplane.svm._problems import Task, join
from nearplane.svm._solver import solve
from nearplane.svm._svc import SVC

# Folds are solved together until their solutions would hold this many coefficients.
MAX_BATCH_ENTRIES = 1 << 22


class _PosedFold(NamedTuple):
    number: int
    # A plain estimator that knows the fold's classes, and will hold one solution after another.
    model: SVC
    # On rows of the whole X.
    task: Task
    # For each value of gamma.
    kernels: dict[Any, Kernel]


class _Job(NamedTuple):
    fold: _PosedFold
    candidates: list[int]


class SVCCV(SearchClassifier):
    """An `SVC` whose `C` and `gamma` are chosen by cross-validation.

    The scores are those of `GridSearchCV`, to within `tol`. Each fold climbs through the values
    of `C`, starting from the last solution, and where kernel values are dear and fit in
    `cache_size` they are computed once for all folds and all `C`.

    Parameters
    ----------
    Cs : sequence of float, default=(0.1, 1, 10, 100)
        The values of `C` to try.
    gammas : sequence of float, "scale" or "auto", default=None
        The values of `gamma` to try. None means "scale" alone.
    cv : int, splitter or iterable of splits, default=5
        A number means that many stratified folds.
    scoring : str, callable, list or dict, default=None
        As for `GridSearchCV`. None means accuracy.
    refit : bool, str or callable, default=True
        As for `GridSearchCV`.
    progress : bool or None, default=None
        Whether to show a progress bar. None shows one on a terminal, for a long search.
    kernel, degree, coef0, shrinking, probability, tol, cache_size, class_weight, max_iter, \
decision_function_shape, break_ties, random_state, n_jobs
        As for `SVC`.

    Attributes
    ----------
    cv_results_ : dict of arrays
        The candidates and their test scores, with the keys of `GridSearchCV`.
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    best_estimator_ : SVC
        Fitted to all the rows. It makes the predictions.
    n_splits_ : int
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **SearchEstimator._rules,
        "Cs": grid_of(real(0)),
        "gammas": grid_of(KernelMachine._rules["gamma"]) | NONE,
    }

    def __init__(
        self,
        Cs: Sequence[float] = (0.1, 1, 10, 100),
        gammas: Sequence[float | str] | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        progress: bool | None = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.progress = progress
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def n_iter_(self) -> Any:
        """The steps that `best_estimator_` took."""
        return self._best().n_iter_

    def _plain_estimator(self) -> SVC:
        shared = set(self.get_params(deep=False)) - set(self._rules)
        return SVC(**{name: getattr(self, name) for name in shared})

    def _grid(self, X: Any) -> Mapping[str, Sequence[Any]]:
        return {"C": self.Cs, "gamma": ["scale"] if self.gammas is None else self.gammas}

    def _cross_predict(self, search: Search) -> Iterator[Predictions]:
        # These make a model depend on where the solver starts, or on folds within the fold.
        if self.probability or self.max_iter >= 0 or self.kernel == "sigmoid":
            yield from search.unshared()
            return
        X = densified(self._plain_estimator()._read_training_input(search.X))
        batch: list[_PosedFold] = []
        for number in range(len(search.folds)):
            try:
                batch.append(self._pose_fold(search, X, number))
            except ValueError:
                yield from _ordinary_fits(number, range(len(search.candidates)))
            size = len(self.Cs) * sum(len(fold.task.slots) for fold in batch)
            if size > MAX_BATCH_ENTRIES or number == len(search.folds) - 1:
                for kernel, jobs in _group_by_kernel(search, batch).items():
                    yield from _solve_together(search, X, kernel, jobs)
                batch = []

    def _pose_fold(self, search: Search, X: Features, number: int) -> _PosedFold:
        assert search.classes is not None
        repeats = np.bincount(search.folds[number].train, minlength=X.shape[0])
        weights: Any = repeats * (1.0 if search.sample_weight is None else search.sample_weight)
        rows = repeats.nonzero()[0]
        present = np.unique(search.targets[rows])
        codes = present[:-1].searchsorted(search.targets).astype(np.int32)
        model = self._plain_estimator()
        task = model._pose(search.classes[present], codes, weights, rows)
        model.kernel = "precomputed" if callable(self.kernel) else self.kernel
        model.n_features_in_, model._fit_input = X.shape[1], None
        kernels = {
            gamma: model.set_params(gamma=gamma)._choose_kernel(X, weights)
            for gamma in {candidate["gamma"] for candidate in search.candidates}
        }
        return _PosedFold(number, model, task, kernels)


def _group_by_kernel(search: Search, folds: list[_PosedFold]) -> dict[Kernel, list[_Job]]:
    """A number for gamma gives all folds one kernel; "scale" gives each its own."""
    jobs = defaultdict(list)
    for fold in folds:
        positions = defaultdict(list)
        for position, candidate in enumerate(search.candidates):
            positions[fold.kernels[candidate["gamma"]]].append(position)
        for kernel, candidates in positions.items():
            jobs[kernel].append(_Job(fold, candidates))
    return jobs


def _solve_together(
    search: Search, X: Features, kernel: Kernel, jobs: list[_Job]
) -> Iterator[Predictions]:
    assert search.classes is not None
    Cs = sorted({float(candidate["C"]) for candidate in search.candidates})
    data, parts = training_rows(X, kernel), [job.fold.task.problems for job in jobs]
    try:
        solutions = solve(data, join(parts), Cs, jobs[0].fold.model._settings())
    except ValueError:
        for job in jobs:
            yield from _ordinary_fits(job.fold.number, job.candidates)
        return
    by_fold = zip(*(solution.split(parts) for solution in solutions), strict=True)
    for ((number, model, task, _), candidates), path in zip(jobs, by_fold, strict=True):
        X_test = X[search.folds[number].test]
        for position in candidates:
            solution = path[Cs.index(search.candidates[position]["C"])]
            model._store_classifier(X, data, task, solution)
            predicted = search.classes.searchsorted(model.predict(X_test))
            decide = partial(_decision_function, model, X_test)
            yield Predictions(number, [position], predicted[None], decision_function=decide)


def _decision_function(model: SVC, X: Features, position: int) -> Doubles:
    return model.decision_function(X)


def _ordinary_fits(fold: int, candidates: Iterable[int]) -> Iterator[Predictions]:
    """After a failure, separate fits show which candidates fail, and why."""
    return (Predictions(fold, [position]) for position in candidates)

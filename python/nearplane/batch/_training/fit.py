"""From a raw table to a TableModel."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone, is_classifier

from nearplane._types import Array, Features
from nearplane.batch._categories import UNSEEN, codes_of
from nearplane.batch._model import TableModel
from nearplane.batch._report import PredictionReport, counted
from nearplane.batch._schema import TableSchema
from nearplane.batch._tables import (
    Column,
    FilePath,
    LibsvmTable,
    ReadOptions,
    column_list,
    find_target,
    listing,
    open_table,
)
from nearplane.batch._training.kinds import infer_kinds, marks_among_numbers
from nearplane.batch._training.recipe import Needs, Recipe, choose_recipe
from nearplane.batch._training.rows import Profile, Rows, TrainingTable
from nearplane.batch._training.streaming import (
    MAX_COLUMNS,
    OnePassLeastSquares,
    summarise,
    target_matrix,
)
from nearplane.batch._training.tuning import check_parameters, check_tunable, tune_parameters


def fit_file(
    estimator: Any,
    source: FilePath,
    *,
    target: Column | None = None,
    drop: Column | Iterable[Column] = (),
    categorical: Column | Iterable[Column] = (),
    standardize: bool | None = None,
    max_categories: int = 1000,
    tune: bool | Mapping[str, Sequence[Any]] = False,
    progress: bool | None = None,
    **options: Any,
) -> TableModel:
    """Fit a copy of `estimator` to a raw table, with the preprocessing that it needs.

    Least-squares models read the file once and keep none of it; the others hold it in memory.

    Parameters
    ----------
    estimator : classifier or regressor
        `class_weight` may name classes as the file spells them.
    source, progress, **options
        As for `predict_file`.
    target : name or position, default=None
        The column to predict. For a .npy file it may be the path of a second one. A LIBSVM file
        needs none.
    drop : names or positions, default=()
        Columns to leave out.
    categorical : names or positions, default=()
        Columns that are categories although they hold numbers, such as postal codes.
    standardize : bool, default=None
        Whether to standardise numbers. By default, if the model depends on their units.
    max_categories : int, default=1000
        The most values of one column that are told apart. The commonest are kept.
    tune : bool or dict, default=False
        Choose the main parameters, such as k, C and gamma, by five-fold cross-validation. A dict
        from parameters to lists of values replaces or extends the default grid.

    Returns
    -------
    TableModel
        Its `notes` say what was done to the table.
    """
    if max_categories < 1:
        raise ValueError(f"max_categories must be at least 1, not {max_categories}.")
    estimator, reading = clone(estimator), ReadOptions(**options)
    grid = None if tune is False else {} if tune is True else tune
    if grid is not None:
        check_tunable(estimator, grid)
    check_parameters(estimator)
    columns = _Columns(target, column_list(drop), column_list(categorical))
    least_squares = hasattr(estimator, "fit_state")
    needs = Needs.of(estimator, least_squares, standardize, grid or {})
    data, declared, notes = _open_training_table(source, reading, columns, is_classifier(estimator))
    data.table.sparse &= needs.may_be_sparse
    streamed = least_squares and grid is None and len(data.numbers) < MAX_COLUMNS

    while True:
        one_pass, held = OnePassLeastSquares(max_categories), deque[Rows]()
        profile = _first_pass(data, one_pass.add if streamed else held.append, progress)
        labels = profile.label_counts
        if labels is None or not (marks := marks_among_numbers(labels, reading.missing)):
            break
        data = replace(data, no_label=(*data.no_label, *marks))
    recipe = choose_recipe(data, profile, needs, max_categories, reading.missing, declared)
    notes += recipe.notes
    if weights := getattr(estimator, "class_weight", None):
        estimator.set_params(class_weight=_coded_weights(weights, recipe))
    if grid and "class_weight" in grid:
        grid = {**grid, "class_weight": [_coded_weights(w, recipe) for w in grid["class_weight"]]}

    if streamed and recipe.coding.width(len(data.numbers)) <= MAX_COLUMNS:
        state = one_pass.finish(recipe) or _second_pass(data, recipe, progress)
        _fit_state(estimator, state, recipe)
    else:
        if streamed:
            _first_pass(data, held.append, progress)
        X, y = _assemble(held, recipe, profile.n_rows, len(data.numbers))
        if grid is not None:
            notes.append(tune_parameters(estimator, X, y, grid, progress))
        estimator.fit(X, y)
    notes.insert(0, f"Read {counted(profile.n_rows, 'row')} to learn from.")
    schema = _schema(data, recipe, reading)
    model = TableModel(estimator, schema, recipe.coding, recipe.labels or None, notes)
    # Some faults, such as more neighbours than rows, would otherwise wait for the first prediction.
    model.call("predict", model.blank_row())
    return model


@dataclass(frozen=True)
class _Columns:
    target: Column | None
    drop: list[Column]
    categorical: list[Column]


def _open_training_table(
    source: FilePath, options: ReadOptions, columns: _Columns, has_classes: bool
) -> tuple[TrainingTable, list[int], list[str]]:
    """Return the table, the columns that are declared categories, and notes."""
    table = open_table(source, options, [*columns.drop, *columns.categorical], columns.target)
    target, declared = find_target(table, columns.target), table.find(columns.categorical)
    unused = {target, *table.find(columns.drop)}
    used = [position for position in table.features() if position not in unused]
    if table.names is not None:
        table.find([table.names[position] for position in used])  # Refuses a repeated name.
    kinds = infer_kinds(table, [p for p in used if p not in declared], options.missing)
    numbers = [position for position in used if kinds.get(position) == "number"]
    categories = [position for position in used if kinds.get(position, "category") == "category"]
    notes = PredictionReport(n_title_lines=table.n_title_lines).notes()
    if columns.drop:
        notes.append(f"Left out {listing(columns.drop)}, as asked.")
    if unnamed := [p + 1 for p, name in enumerate(table.names or ()) if not name]:
        notes.append(f"Left out column {listing(unnamed)}: no name.")
    if empty := [table.key(position) for position, kind in kinds.items() if kind == "empty"]:
        notes.append(f"Left out {listing(empty)}: no values.")
    return TrainingTable(table, numbers, categories, target, has_classes), declared, notes


def _first_pass(
    data: TrainingTable, take: Callable[[Rows], None], progress: bool | None
) -> Profile:
    def profile_of(rows: Rows) -> Profile:
        take(rows)
        return rows.profile

    with data.read(progress) as blocks:
        return reduce(Profile.merge, map(profile_of, blocks))


def _second_pass(data: TrainingTable, recipe: Recipe, progress: bool | None) -> Any:
    with data.read(progress) as blocks:
        pieces = _pieces(blocks, recipe)
        return summarise((X, target_matrix(y, recipe.label_levels)) for X, y in pieces)


def _coded_weights(weights: Any, recipe: Recipe) -> Any:
    """`class_weight` with the classes' positions in place of their names."""
    if not isinstance(weights, dict):
        return weights
    codes = codes_of(pl.Series(list(map(str, weights)), dtype=pl.String), recipe.label_levels)
    if unknown := [label for label, code in zip(weights, codes, strict=True) if code == UNSEEN]:
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(recipe.labels)}."
        )
    return dict(zip(codes.tolist(), weights.values(), strict=True))


def _fit_state(estimator: Any, state: Any, recipe: Recipe) -> None:
    if recipe.labels:
        estimator.fit_state(state, np.arange(len(recipe.labels), dtype=np.int32))
    else:
        estimator.fit_state(replace(state, flat_target=True))


def _pieces(blocks: Iterable[Rows], recipe: Recipe) -> Iterator[tuple[Features, pl.Series]]:
    for rows in blocks:
        text = [rows.text[index] for index in recipe.categories]
        coded = recipe.coding.apply(rows.numbers, rows.has_missing, text)
        for part, X in recipe.coding.matrices(coded):
            yield X, rows.targets[part]


def _assemble(
    held: deque[Rows], recipe: Recipe, n_rows: int, n_numbers: int
) -> tuple[Features, Array]:
    """Empties `held` as the matrix fills, so that the table is in memory about once."""
    is_sparse = recipe.coding.is_sparse
    X: Any = [] if is_sparse else np.empty((n_rows, recipe.coding.width(n_numbers)))
    y, begin = np.empty(n_rows, np.int32 if recipe.labels else np.float64), 0
    for matrix, targets in _pieces((held.popleft() for _ in range(len(held))), recipe):
        rows = slice(begin, begin := begin + len(targets))
        y[rows] = codes_of(targets, recipe.label_levels) if recipe.labels else targets.to_numpy()
        if is_sparse:
            X.append(matrix)
        else:
            X[rows] = matrix
    return sparse.vstack(X, format="csr") if is_sparse else X, y


def _schema(data: TrainingTable, recipe: Recipe, options: ReadOptions) -> TableSchema:
    table = data.table
    positions = [*data.numbers, *(data.categories[index] for index in recipe.categories)]
    return TableSchema(
        names=None if table.names is None else [table.names[position] for position in positions],
        n_numbers=len(data.numbers),
        positions=np.array(positions, np.int64),
        width=max(table.possible_widths()[0], max(positions) + 1, data.target + 1),
        target=table.key(data.target),
        target_position=data.target,
        missing=options.missing,
        zero_based=table.zero_based if isinstance(table, LibsvmTable) else None,
    )

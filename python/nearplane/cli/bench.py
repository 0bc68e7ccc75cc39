"""Time each model against scikit-learn's on this machine, on generated data."""

import argparse

lazy import numpy as np
lazy from sklearn.model_selection import train_test_split

from nearplane.cli._race import Entry, print_header, print_race
lazy from nearplane import show_config

# Rows, columns and the models that are timed on that shape.
_JOBS = (
    (200_000, 3, [Entry("neighbors", "KNeighborsClassifier", {})]),
    (20_000, 64, [Entry("neighbors", "KNeighborsRegressor", {})]),
    (8_000, 20, [Entry("svm", "SVC", {}), Entry("svm", "SVR", {})]),
    (
        400_000,
        24,
        [
            Entry("svm", "LinearSVC", {}),
            Entry("linear_model", "LogisticRegression", {}),
            Entry("linear_model", "Perceptron", {"max_iter": 10, "tol": None}),
            Entry("linear_model", "LinearRegression", {}),
            Entry("linear_model", "Ridge", {}),
        ],
    ),
)
_REGRESSORS = ("KNeighborsRegressor", "SVR", "LinearRegression", "Ridge")
_MIN_ROWS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiply the numbers of rows by this (default: 1)"
    )


def run(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.scale < np.inf:
        raise ValueError(f"--scale must be a positive number, not {arguments.scale}.")
    show_config()
    print()
    print_header("accuracy or R^2")
    rng = np.random.default_rng(0)
    for full_rows, n_cols, entries in _JOBS:
        n_rows = max(round(full_rows * arguments.scale), _MIN_ROWS)
        # Correlated columns, as in real tables.
        X = rng.normal(size=(n_rows, n_cols)) @ rng.normal(size=(n_cols, n_cols)) / n_cols**0.5
        response = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=n_rows)
        print(f"{n_rows} x {n_cols}")
        for entry in entries:
            y = response if entry.name in _REGRESSORS else response > 0
            print_race(entry, *train_test_split(X, y, random_state=0))

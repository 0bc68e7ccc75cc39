"""A small raw table, and its preprocessing done by pandas."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd

from nearplane import predict_file

NUMBERS = ["age", "height cm", "income"]


def people(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"{row:03d}" for row in range(n_rows)],
            "age": rng.integers(18, 80, n_rows),
            "height cm": rng.normal(170, 10, n_rows).round(2),
            "city": rng.choice(["New York, NY", "Paris", "Zürich"], n_rows),
            "income": rng.normal(30_000, 20_000, n_rows).round(1),
        }
    )
    signal = table["age"] / 20 + table["income"] / 2e4 + (table["city"] == "Paris")
    table["spend"] = (signal + rng.normal(size=n_rows) / 2).round(3)
    table["label"] = np.where(table["spend"] > 4.2, "yes", "no")
    return table


def matrix_of(table, training=None, centre=True, scale=True):
    """The numbers imputed and standardised by the training table, then the cities one-hot."""
    training = table if training is None else training
    numbers = table[NUMBERS].astype(float).fillna(training[NUMBERS].mean())
    if centre:
        numbers -= training[NUMBERS].mean()
    if scale:
        numbers /= training[NUMBERS].std(ddof=0)
    cities = [table["city"].fillna("") == city for city in sorted(set(training["city"].fillna("")))]
    return np.column_stack([numbers, *cities]).astype(float)


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def predicted(model, source, **options):
    """The rows of the output, header first, as text."""
    predict_file(model, source, "out.csv", **options)
    return rows_of(Path("out.csv").read_bytes().decode())


def predicted_numbers(model, source, **options):
    return np.array([row[-1] for row in predicted(model, source, **options)[1:]], float)


class Echo:
    """An estimator whose predictions are the matrix that it was given."""

    def __init__(self, columns):
        self.n_features_in_ = columns if isinstance(columns, int) else len(columns)
        if not isinstance(columns, int):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def predict(self, X):
        return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def read_numbers(columns, source, **options):
    """The numbers that a model with these columns, or this many, would see."""
    return [
        [float(cell) for cell in row] for row in predicted(Echo(columns), source, **options)[1:]
    ]

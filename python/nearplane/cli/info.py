"""Describe a model file."""

import argparse
import os
from collections.abc import Iterator
from typing import Any

lazy from nearplane import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from 'nearplane fit' or nearplane.save")


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    size = f"{os.path.getsize(arguments.model):,} bytes"
    for name, value in [*_facts(model), ("file size", size)]:
        print(f"{name + ':' * bool(name):<17}{value}")


def _facts(model: Any) -> Iterator[tuple[str, object]]:
    # By its attributes, since a plain estimator can be described without the io extra.
    schema = getattr(model, "schema", None)
    estimator = model if schema is None else model.estimator
    yield "model", type(estimator).__name__
    if hasattr(estimator, "get_params"):
        parameters = estimator.get_params(deep=False).items()
        yield "parameters", ", ".join(f"{name}={value!r}" for name, value in parameters)
    if hasattr(model, "classes_"):
        yield "classes", _joined(model.classes_)
    if hasattr(estimator, "n_features_in_"):
        yield "features", estimator.n_features_in_
    if hasattr(estimator, "feature_names_in_"):
        yield "columns", _joined(estimator.feature_names_in_)
    if hasattr(estimator, "support_"):
        yield "support vectors", len(estimator.support_)
    if schema is not None:
        yield "target", repr(schema.target)
        if schema.names is not None:
            yield "columns", _joined(schema.names)
        for number, note in enumerate(model.notes):
            yield "" if number else "training", note


def _joined(values: Any) -> str:
    return ", ".join(map(repr, values.tolist() if hasattr(values, "tolist") else values))

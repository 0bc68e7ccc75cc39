"""Measure a model on a table that has the right answers."""

import argparse
import json
from typing import Any

from nearplane.cli._files import add_columns, add_input, input_options, report
lazy from nearplane.batch import evaluate_file

# A wider confusion matrix is of no use on a terminal; --json always has it.
_MAX_CONFUSION_CLASSES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from 'nearplane fit' or nearplane.save")
    parser.add_argument(
        "-t", "--target", metavar="COLUMN", help="the right answers (default: as in training)"
    )
    add_columns(parser, "--drop", "columns to pass over, if the model or the data has no names")
    parser.add_argument("--json", action="store_true", help="print the measures as JSON")
    add_input(parser)


def run(arguments: argparse.Namespace) -> None:
    result = evaluate_file(
        arguments.model, target=arguments.target, drop=arguments.drop, **input_options(arguments)
    )
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    if result["notes"]:
        report(arguments, result["notes"])
    totals = [(k, v) for k, v in result.items() if not isinstance(v, dict | list)]
    _print_table([[name.replace("_", " "), value] for name, value in totals])
    if "classes" in result:
        _print_by_class("class", result["classes"])
        if len(result["classes"]) <= _MAX_CONFUSION_CLASSES:
            _print_by_class("true \\ predicted", result["confusion"])


def _print_by_class(corner: str, rows: dict[str, dict[str, Any]]) -> None:
    print()
    header = [corner, *next(iter(rows.values()))]
    _print_table([header, *([label, *values.values()] for label, values in rows.items())])


def _print_table(rows: list[list[Any]]) -> None:
    cells = [list(map(_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True), sep="  ")


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 0.01 <= abs(value) < 1e6 else f"{value:.4g}"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)

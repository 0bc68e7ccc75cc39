"""What the commands that read tables share."""

import argparse
import re
import sys
from collections.abc import Iterable
from typing import Any

_READ_OPTIONS = ("format", "separator", "decimal", "header", "encoding", "missing", "zero_based")


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="DATA",
        help="CSV, TSV or LIBSVM text (also gzipped), Parquet, .npy, or a folder of Parquet files",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress bar and no report")
    group = parser.add_argument_group("reading", "Needed only where the file is ambiguous.")
    group.add_argument("--format", choices=("csv", "parquet", "npy", "libsvm"))
    group.add_argument(
        "--separator",
        metavar="CHAR",
        type=lambda text: "\t" if text in ("tab", r"\t") else text,
        help="between cells: one character, or 'tab'",
    )
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark, '.' or ','")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns"
    )
    group.add_argument("--encoding", help="of a text file that is not UTF-8, such as cp1252")
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="a further mark of a missing number, beside empty, NA, NaN and null; may be repeated",
    )
    group.add_argument(
        "--zero-based",
        action=argparse.BooleanOptionalAction,
        help="whether the indices of a LIBSVM file start at 0",
    )


def add_columns(parser: argparse.ArgumentParser, option: str, help: str) -> None:
    parser.add_argument(option, action=_Columns, nargs="+", default=[], metavar="COLUMN", help=help)


class _Columns(argparse.Action):
    """`a b` and `a,b` are two names. A comma before a space, or after a backslash, is in one."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        names = [name for value in values for name in re.split(r"(?<!\\),(?! )", value)]
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*earlier, *(name.replace("\\,", ",") for name in names)])


def input_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords that `add_input` stands for."""
    options = {name: getattr(arguments, name) for name in ("source", *_READ_OPTIONS)}
    return {**options, "progress": False if arguments.quiet else None}


def report(arguments: argparse.Namespace, lines: Iterable[str]) -> None:
    """Reports go to standard error, since standard output may be the predictions."""
    if not arguments.quiet:
        print(*lines, sep="\n", file=sys.stderr)

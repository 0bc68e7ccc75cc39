"""The `nearplane` command.

A subcommand is a module here with a docstring, `add_arguments(parser)` and `run(arguments)`. It
imports NumPy and all heavier things lazily, so that `--help` answers at once.
"""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from nearplane._version import __version__
from nearplane.cli._startup import start_quickly

_SUBCOMMANDS = ("fit", "predict", "evaluate", "info", "demo", "bench")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = _build_parser().parse_args(argv)
    # Being terminated unwinds the stack as Ctrl-C does, which removes unfinished output.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if argv is None:
            start_quickly()
            if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a label's letters.
                sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:
        # The reader, `head` for one, has seen enough. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if arguments.traceback:
            raise
        _say(f"error: {_describe(error)}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say(f"error: {message} (see '{self.prog} --help')")
        sys.exit(2)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nearplane",
        description="Nearest neighbours, support vector machines and linear models, on files.",
    )
    parser.add_argument("--version", action="version", version=f"nearplane {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _SUBCOMMANDS:
        module = import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.add_argument(
            "--traceback", action="store_true", help="show the full traceback of an error"
        )
        subparser.set_defaults(run=module.run)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, ValueError | TypeError | ImportError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(f"warning: {message}")


def _say(message: str) -> None:
    print("nearplane:", *(line.strip() for line in message.splitlines()), file=sys.stderr)

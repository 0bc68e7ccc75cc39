"""Run benchmark suites and print the tables of ratios."""

import argparse
import os
import sys
from itertools import takewhile
from pathlib import Path

FOLDER = Path(__file__).parent


def main() -> None:
    suites = sorted(path.stem.removeprefix("bench_") for path in FOLDER.glob("bench_*.py"))
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="Other options go to pytest: -k=lidar picks cases, --only=cpp,peers picks "
        "contestants, --seconds=2 times for longer, --benchmark-json=FILE keeps the results.",
    )
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(suites)} (default: all)")
    # argparse would take an option that has a space in it for the name of a suite.
    own = list(takewhile(lambda word: word[:1] != "-" or word in ("-h", "--help"), sys.argv[1:]))
    known, options = parser.parse_args(own), sys.argv[1 + len(own) :]
    if unknown := set(known.suite) - set(suites):
        parser.error(f"unknown suite {', '.join(sorted(unknown))}; choose from {', '.join(suites)}")
    files = [str(FOLDER / f"bench_{suite}.py") for suite in known.suite or suites]
    # These pin OpenBLAS to an older kernel, which would slow NumPy and the peers.
    pins = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in pins}
    quiet = ["-q", "--benchmark-quiet", "-Wdefault", "--disable-warnings", "--tb=short"]
    # pytest replaces this process, so that after Ctrl-C it still prints what it has measured.
    command = [sys.executable, "-m", "pytest", *quiet, *files, *options]
    os.execve(sys.executable, command, environment)


if __name__ == "__main__":
    main()

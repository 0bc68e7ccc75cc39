"""Train three models on handwritten digits, beside scikit-learn's."""

import argparse
from pathlib import Path

lazy from matplotlib.backend_bases import FigureCanvasBase
lazy from sklearn.datasets import load_digits
lazy from sklearn.model_selection import train_test_split

from nearplane._extras import require_extra
from nearplane._files.atomic import atomic_write
from nearplane.cli._race import Entry, print_header, print_race
lazy from nearplane import show_config
lazy from nearplane.plot import overview

_ENTRIES = (
    Entry("neighbors", "KNeighborsClassifier", {}),
    Entry("linear_model", "Perceptron", {"random_state": 0}),
    Entry("svm", "SVC", {}),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plot",
        metavar="FILE",
        type=Path,
        help="also draw an overview of the models, as .png, .svg or .pdf (needs the plot extra)",
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot is None:
        _race()
        return
    # A missing extra or folder and an unknown format are reported before the wait.
    image_format = _image_format(arguments.plot)
    with atomic_write(arguments.plot) as file:
        _race()
        overview().savefig(file, format=image_format)
    print(f"\nWrote {arguments.plot}")


def _image_format(path: Path) -> str:
    require_extra("plot", "matplotlib")
    known = FigureCanvasBase.get_supported_filetypes()
    if (suffix := path.suffix[1:].lower()) not in known:
        raise ValueError(f"The name {path} must end in an image format: {', '.join(known)}.")
    return suffix


def _race() -> None:
    X, y = load_digits(return_X_y=True)
    split = train_test_split(X, y, stratify=y, random_state=0)
    show_config()
    print(f"\nHandwritten digits: {len(split[0])} images to train on, {len(split[1])} to test.\n")
    print_header("accuracy")
    for entry in _ENTRIES:
        print_race(entry, *split)

"""Train three models on handwritten digits, beside scikit-learn's."""

import argparse

from nearplane.cli._race import Entry, print_header, print_race

_ENTRIES = (
    Entry("neighbors", "KNeighborsClassifier", {}),
    Entry("linear_model", "Perceptron", {"random_state": 0}),
    Entry("svm", "SVC", {}),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> None:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from nearplane import show_config

    X, y = load_digits(return_X_y=True)
    split = train_test_split(X, y, stratify=y, random_state=0)
    show_config()
    print(f"\nHandwritten digits: {len(split[0])} images to train on, {len(split[1])} to test.\n")
    print_header("accuracy")
    for entry in _ENTRIES:
        print_race(entry, *split)

"""Fit a model to a table, and save it with its preprocessing."""

import argparse
import ast
from typing import Any

import nearplane
from nearplane.cli._files import add_columns, add_input, input_options, report
lazy from nearplane._files.models import check_model_path
lazy from nearplane.batch import fit_file
lazy from nearplane.batch._writing import check_destination

CLASSIFIERS = {
    "logistic": "LogisticRegression",
    "svc": "SVC",
    "linear-svc": "LinearSVC",
    "knn": "KNeighborsClassifier",
    "prototypes": "NearestPrototypeClassifier",
    "perceptron": "Perceptron",
    "least-squares-classifier": "LeastSquaresClassifier",
    "svc-cv": "SVCCV",
    "knn-cv": "KNeighborsClassifierCV",
}
REGRESSORS = {
    "least-squares": "LinearRegression",
    "ridge": "Ridge",
    "svr": "SVR",
    "knn-regressor": "KNeighborsRegressor",
    "prototypes-regressor": "NearestPrototypeRegressor",
    "knn-regressor-cv": "KNeighborsRegressorCV",
}
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    parser.add_argument(
        "-m",
        "--model",
        required=True,
        type=_class_name,
        metavar="NAME",
        help=f"a classifier ({', '.join(CLASSIFIERS)}), a regressor ({', '.join(REGRESSORS)}), or "
        "the name of its class",
    )
    parser.add_argument(
        "-t",
        "--target",
        metavar="COLUMN",
        help="the column to predict: its name; without a header its position from 0, or -1; for "
        ".npy data also a second .npy file",
    )
    parser.add_argument(
        "-p",
        "--param",
        action="append",
        default=[],
        type=_parameter,
        metavar="NAME=VALUE",
        help="a parameter of the model's class, such as C=10 or kernel=poly; may be repeated",
    )
    parser.add_argument(
        "--tune",
        action="store_true",
        help="choose the main parameters, such as k, C and gamma, by cross-validation; a list "
        "such as C=[1,10] as a --param gives the values to try",
    )
    add_columns(parser, "--drop", "columns to leave out")
    add_columns(parser, "--categorical", "columns whose numbers are categories")
    parser.add_argument(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="whether to standardise numbers (default: if the model depends on their units)",
    )
    parser.add_argument(
        "--max-categories",
        type=int,
        default=1000,
        metavar="N",
        help="the most values of a column to tell apart (default: %(default)s)",
    )
    add_input(parser)


def run(arguments: argparse.Namespace) -> None:
    check_destination(arguments.output, arguments.source, arguments.target)
    check_model_path(arguments.output)
    parameters = dict(arguments.param)
    grid = {k: list(v) if isinstance(v, list | tuple) else [v] for k, v in parameters.items()}
    if arguments.tune:
        parameters = {name: values[0] for name, values in grid.items() if values}
    model = fit_file(
        _estimator(arguments.model, parameters, arguments.quiet),
        target=arguments.target,
        drop=arguments.drop,
        categorical=arguments.categorical,
        standardize=arguments.standardize,
        max_categories=arguments.max_categories,
        tune=grid if arguments.tune else False,
        **input_options(arguments),
    )
    nearplane.save(model, arguments.output)
    report(arguments, [*model.notes, f"Saved {arguments.model} to {arguments.output}."])


def _estimator(class_name: str, parameters: dict[str, Any], quiet: bool) -> Any:
    estimator = getattr(nearplane, class_name)()
    known = estimator.get_params()
    if unknown := parameters.keys() - known.keys():
        raise ValueError(
            f"{class_name} has no parameter {min(unknown)!r}. It has {', '.join(known)}."
        )
    # The same command on the same file gives the same model.
    usual = {"random_state": 0, "progress": False if quiet else None}
    return estimator.set_params(**{k: v for k, v in (usual | parameters).items() if k in known})


def _class_name(name: str) -> str:
    models = CLASSIFIERS | REGRESSORS
    for short, class_name in models.items():
        if name.lower().replace("_", "-") in (short, class_name.lower()):
            return class_name
    raise argparse.ArgumentTypeError(f"unknown model {name!r}; choose from {', '.join(models)}")


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name.strip(), ast.literal_eval(_BareWords().visit(ast.parse(value, mode="eval")))
    except SyntaxError, ValueError:
        return name.strip(), value


class _BareWords(ast.NodeTransformer):
    """The shell eats quotes, so [rbf,poly] and {yes:2} must do without them."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))

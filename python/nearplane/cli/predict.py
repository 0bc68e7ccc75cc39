"""Predict each row of a table."""

import argparse

from nearplane.cli._files import add_columns, add_input, input_options, report
lazy from nearplane.batch import predict_file
lazy from nearplane.batch._report import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from 'nearplane fit' or nearplane.save")
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="PATH",
        help="a .csv, .tsv, .csv.gz or .parquet file, or for a folder a new folder (default: CSV "
        "on standard output)",
    )
    add_columns(parser, "--keep", "columns to copy to the output, unchanged")
    add_columns(parser, "--drop", "columns to pass over, if the model or the data has no names")
    parser.add_argument(
        "--probabilities", action="store_true", help="add the probability of each class"
    )
    parser.add_argument("--scores", action="store_true", help="add the decision function")
    parser.add_argument(
        "--allow-formulas",
        action="store_true",
        help="put no apostrophe before text that a spreadsheet would run, such as =A1",
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="share out a folder's files on a Dask cluster, whose workers must see both paths",
    )
    add_input(parser)


def run(arguments: argparse.Namespace) -> None:
    result = predict_file(
        arguments.model,
        destination=arguments.output,
        keep=arguments.keep,
        drop=arguments.drop,
        probabilities=arguments.probabilities,
        scores=arguments.scores,
        allow_formulas=arguments.allow_formulas,
        scheduler=arguments.scheduler,
        **input_options(arguments),
    )
    report(arguments, [*result.notes(), f"Predicted {counted(result.n_rows, 'row')}."])

"""The prediction of one table."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from nearplane.batch._batches import Batch, BatchReader
from nearplane.batch._model import TableModel
from nearplane.batch._outputs import Outputs
from nearplane.batch._report import PredictionReport
from nearplane.batch._tables import Column, FilePath, ReadOptions, listing
from nearplane.batch._writing import write_frames


@dataclass(frozen=True)
class PredictionJob:
    """All that a prediction needs but its paths, which is what a cluster's workers are sent."""

    model: TableModel
    keep: list[Column]
    drop: list[Column]
    probabilities: bool
    scores: bool
    allow_formulas: bool
    options: ReadOptions

    def run(
        self, source: FilePath, destination: FilePath, progress: bool | None = False
    ) -> PredictionReport:
        model = self.model
        outputs = Outputs(model, self.probabilities, self.scores)
        no_rows = [column.clear() for column in outputs(model.blank_row())]
        table = model.schema.open(source, self.options, [*self.keep, *self.drop])
        report = PredictionReport(n_title_lines=table.n_title_lines)
        kept = dict(zip(map(str, self.keep), table.find(self.keep), strict=True))
        if clashes := [column.name for column in no_rows if column.name in kept]:
            raise ValueError(f"Cannot keep {listing(clashes)}: the output has such a column.")
        reader = BatchReader(
            table, model.schema, model.coding, cells=[*kept.values()], dropped=table.find(self.drop)
        )

        def frames(batches: Iterator[Batch]) -> Iterator[pl.DataFrame]:
            for batch in batches:
                cells = [batch.block.cells[position].alias(name) for name, position in kept.items()]
                for rows, X in model.pieces(batch):
                    yield pl.DataFrame([*(column[rows] for column in cells), *outputs(X)])
                report.add(batch.report)
            if not report.n_rows:
                yield pl.DataFrame([*cells, *no_rows])

        with reader.read(progress) as batches:
            report.n_formulas = write_frames(frames(batches), destination, self.allow_formulas)
        return report

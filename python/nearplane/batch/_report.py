"""What happened to the rows on their way to a model."""

from collections import Counter
from dataclasses import dataclass, field

from nearplane.batch._tables import Column, listing

MAX_EXAMPLES = 3


@dataclass
class PredictionReport:
    """Counts of the rows, and of all that was not taken or written as it stood.

    Attributes
    ----------
    n_rows : int
        The rows predicted.
    imputed : Counter
        For each column, the missing cells that got the training mean or commonest category.
    unseen : Counter
        For each column, the cells whose category the model does not know.
    unseen_examples : dict
        The first few such categories of each column.
    n_ignored : int
        The values of a LIBSVM file whose index is beyond the model's features.
    n_title_lines : int
        The lines above the table that were passed over.
    n_formulas : int
        The cells of the output that got an apostrophe, because a spreadsheet would run them.
    """

    n_rows: int = 0
    imputed: Counter[Column] = field(default_factory=Counter)
    unseen: Counter[Column] = field(default_factory=Counter)
    unseen_examples: dict[Column, list[str]] = field(default_factory=dict)
    n_ignored: int = 0
    n_title_lines: int = 0
    n_formulas: int = 0

    def add(self, other: PredictionReport) -> None:
        """Count the rows of `other` too."""
        self.n_rows += other.n_rows
        self.n_ignored += other.n_ignored
        self.n_title_lines += other.n_title_lines
        self.n_formulas += other.n_formulas
        self.imputed.update(other.imputed)
        self.unseen.update(other.unseen)
        for column, examples in other.unseen_examples.items():
            both = dict.fromkeys([*self.unseen_examples.get(column, ()), *examples])
            self.unseen_examples[column] = list(both)[:MAX_EXAMPLES]

    def notes(self) -> list[str]:
        """One sentence for each thing that a reader of the predictions should know."""
        notes = []
        if self.n_title_lines:
            notes.append(f"Passed over {counted(self.n_title_lines, 'line')} above the table.")
        if self.imputed:
            notes.append(imputation_note(self.imputed))
        for column, count in self.unseen.items():
            notes.append(
                f"Column {column!r} has {counted(count, 'cell')} of a category that the model does "
                f"not know, such as {listing(self.unseen_examples[column])}."
            )
        if self.n_ignored:
            notes.append(
                f"Ignored {counted(self.n_ignored, 'value')} with an index beyond the model's."
            )
        if self.n_formulas:
            notes.append(
                f"Put an apostrophe before {counted(self.n_formulas, 'cell')} that a spreadsheet "
                "would run as a formula. For exact text, use --allow-formulas or Parquet."
            )
        return notes


def imputation_note(counts: Counter[Column]) -> str:
    shown = ", ".join(f"{count:,} in {column!r}" for column, count in counts.most_common(8))
    rest = f" and more in {counted(len(counts) - 8, 'column')}" if len(counts) > 8 else ""
    return f"Filled {counted(counts.total(), 'missing cell')} with the usual value: {shown}{rest}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

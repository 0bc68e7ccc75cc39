"""Which columns a model reads, and where they are in another table."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from nearplane._state import Persistent
from nearplane._types import Indices
from nearplane.batch._tables import Column, FilePath, ReadOptions, Table, open_table


@dataclass(frozen=True, eq=False)
class TableSchema(Persistent):
    """The features are listed with the numbers first, and then the categories."""

    # None if the training table had no header.
    names: list[str] | None
    n_numbers: int
    # The features' positions in the training table, and the width of that table.
    positions: Indices
    width: int
    target: Column | None = None
    target_position: int | None = None
    missing: tuple[str, ...] = ()
    # Set if the training table was a LIBSVM file.
    zero_based: bool | None = None

    def reading(self, options: ReadOptions) -> ReadOptions:
        """`options`, completed by what was true of the training table."""
        header = options.header
        if header is None and self.names is None and self.n_numbers < len(self.positions):
            header = False  # A first row of text is no sign of a header here.
        return replace(
            options,
            header=header,
            missing=(*self.missing, *options.missing),
            zero_based=self.zero_based if options.zero_based is None else options.zero_based,
        )

    def open(
        self,
        source: FilePath,
        options: ReadOptions,
        others: Iterable[Column],
        target: Column | None = None,
    ) -> Table:
        """Open a table that should hold the features, and the columns `others`."""
        n_features = len(self.positions) if self.zero_based is None else self.width - 1
        expected = [*(self.names or ()), *others]
        return open_table(source, self.reading(options), expected, target, n_features)

    def locate(self, table: Table, spare: Collection[int]) -> list[int]:
        """The features' positions in `table`. Without names, `spare` columns are passed over."""
        if self.names is not None and table.names is not None:
            return table.find(self.names)
        free = np.array([position for position in table.features() if position not in spare], int)
        narrowest, *wider = table.possible_widths()
        widths = [narrowest, *(width for width in wider if not table.names and width - 1 in free)]
        readings = [self._in_order(free[free < width], width, table.target) for width in widths]
        if found := [positions.tolist() for positions in readings if positions is not None]:
            if any(other != found[0] for other in found):
                raise ValueError(
                    f"The last column of {table.title} is empty. If it is a trailing separator, "
                    "pass --drop -1; if its values are missing, write NA in one of them."
                )
            return found[0]
        raise ValueError(
            f"{table.title} has {len(free)} columns to use, but the model takes "
            f"{len(self.positions)}. Without names on both sides they are matched in order; set "
            "the others aside with --keep or --drop."
        )

    def _in_order(self, free: Indices, width: int, target: int | None) -> Indices | None:
        """The columns are the features alone, or the training table's with or without a target."""
        if len(free) == len(self.positions):
            return free[np.argsort(np.argsort(self.positions))]
        if self.target_position is not None and target in (None, self.target_position):
            if width == self.width:
                return self.positions
            if width == self.width - 1 and target is None:
                return self.positions - (self.positions > self.target_position)
        return None

"""What every kind of input looks like to the rest of the package."""

import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nearplane._types import Features

# A column's name, or its position in a table that has no names.
type Column = str | int


@dataclass(frozen=True)
class Selection:
    """The positions of the columns to read as numbers, and of those to read as they are stored."""

    numbers: Sequence[int] = ()
    cells: Sequence[int] = ()


@dataclass(frozen=True)
class Block:
    """Some consecutive rows of a table."""

    # Float64 that the receiver may overwrite, with NaN where a cell is missing; or CSR.
    numbers: Features
    has_missing: bool
    cells: dict[int, pl.Series]
    # Turns a row of this block into words such as "a.csv, line 12". It may read the file again.
    place: Callable[[int], str]
    # The share of the table that has been read after this block.
    progress: float
    # Values of a sparse file in columns beyond the table's width.
    n_ignored: int = 0

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[0])


type Task = Callable[[], Block]
type Tasks = Generator[Task]


class Table(ABC):
    """A source of rows that can be read any number of times, a block at a time."""

    # How messages refer to the table.
    title: str
    width: int
    names: list[str] | None = None
    # Where the format itself says which column is the target.
    target: int | None = None
    # Whether all other columns are sure to hold numbers, and whether those come as CSR.
    numeric: bool = False
    sparse: bool = False
    # Whether a person may have laid it out, with a row of totals at its end.
    from_spreadsheet: bool = False
    # The last columns that may be no more than trailing separators.
    n_blank_columns: int = 0
    # The lines of text above the table, which are passed over.
    n_title_lines: int = 0

    @abstractmethod
    def tasks(self, selection: Selection) -> Tasks:
        """Yield at least one call that reads a block. The calls may run on any threads."""

    def key(self, position: int) -> Column:
        return position if self.names is None else self.names[position]

    def possible_widths(self) -> range:
        return range(self.width - self.n_blank_columns, self.width + 1)

    def features(self) -> list[int]:
        """The columns that could be features. One with a blank name is an index or padding."""
        return [p for p in range(self.width) if p != self.target and self.key(p) != ""]

    def find(self, columns: Sequence[Column]) -> list[int]:
        """Return the positions of `columns`, whose names may differ in spaces and letter case."""
        found = [self._candidates(column) for column in columns]
        if absent := [column for column, hits in zip(columns, found, strict=True) if not hits]:
            raise ValueError(f"{self.title} has no column {listing(absent)}. {self._contents()}")
        claimed: dict[int, Column] = {}
        for column, hits in zip(columns, found, strict=True):
            if len(hits) > 1:
                raise ValueError(
                    f"{self.title} has more than one column named {column!r}: columns "
                    f"{listing([hit + 1 for hit in hits])}. Give each its own name."
                )
            if claimed.setdefault(hits[0], column) != column:
                raise ValueError(
                    f"{self.title} has one column, {self.key(hits[0])!r}, for both "
                    f"{claimed[hits[0]]!r} and {column!r}."
                )
        return [hits[0] for hits in found]

    def _candidates(self, column: Column) -> list[int]:
        if self.target is not None and column == "label":
            return [self.target]
        if isinstance(column, str) and self.names is not None:
            hits = self._positions_by_name.get(name_key(column), [])
            # Only a negative position cannot be mistaken for a name that is absent.
            if hits or not column.startswith("-"):
                return [hit for hit in hits if self.names[hit] == column.strip()] or hits
        if str(column).removeprefix("-").isdecimal() and -self.width <= int(column) < self.width:
            return [int(column) % self.width]
        return []

    @cached_property
    def _positions_by_name(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names or ()):
            positions[name_key(name)].append(position)
        return positions

    def _contents(self) -> str:
        if self.names is None:
            return f"Its columns have no names; use a position from 0 to {self.width - 1}, or -1."
        return f"Its columns are {listing(self.names)}."


def name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(items: Sequence[object], limit: int = 12) -> str:
    """Quote a few of a user's names or values for a message, control characters escaped."""
    shown = ", ".join(map(quoted, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def quoted(value: object) -> str:
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)

"""What a user can say about an input file, where the file does not say it."""

import codecs
from dataclasses import dataclass

FORMATS = ("csv", "parquet", "npy", "libsvm")


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file's content decides."""

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    # Further spellings of a missing number.
    missing: tuple[str, ...] = ()
    # Whether the indices of a LIBSVM file start at 0.
    zero_based: bool | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise ValueError(f"separator must be one ASCII character, not {self.separator!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is unknown.") from None
        markers = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(markers))

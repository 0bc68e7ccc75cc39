"""A text file, perhaps compressed, as chunks of whole records."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

# Polars takes about 2 ms to start on a chunk. Larger ones than this are no faster.
CHUNK_BYTES = 8 << 20
MAX_RECORD_BYTES = 64 << 20

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class Chunk(NamedTuple):
    number: int
    data: bytes
    progress: float


@dataclass(frozen=True)
class Framing:
    """How to cut a file into chunks."""

    skip_bytes: int = 0
    skip_lines: int = 0
    line_end: bytes = b"\n"
    # Set if a field may be quoted, and so may hold a line end.
    separator: bytes | None = None
    # One line to put before each chunk, or none.
    prefix: bytes = b""


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str | None

    def first_lines(self) -> list[str]:
        """Enough lines to find the header in, with their ends and any byte-order mark."""
        lines: list[str] = []
        with self._open() as (stream, _):
            head = stream.read(1 << 18)
            while len(head.splitlines()) < 10 and len(head) < MAX_RECORD_BYTES:
                if not (more := stream.read(len(head))):
                    break
                head += more
            whole = not stream.read(1)
        pieces = head.splitlines(keepends=True)
        for line in islice(pieces if whole or len(pieces) == 1 else pieces[:-1], 1000):
            lines.append(self.decode(line, lambda: len(lines) + 1))
        return lines

    def chunks(self, framing: Framing) -> Iterator[Chunk]:
        """Yield at least one chunk."""
        size = max(self.path.stat().st_size, 1)
        number = 0
        with self._open() as (stream, raw):
            # A stream that is being recoded counts characters, and so can give more bytes.
            carried = stream.read(framing.skip_bytes)[framing.skip_bytes :]
            while len(fresh := stream.read(CHUNK_BYTES)) >= CHUNK_BYTES:
                cut = fresh.rfind(framing.line_end) + 1
                data = b"".join([framing.prefix, carried, memoryview(fresh)[:cut]])
                end = _end_of_records(data, framing) if cut else len(framing.prefix)
                carried = data[end:] + fresh[cut:]
                if end > len(framing.prefix):
                    yield Chunk(number, data[:end], raw.tell() / size)
                    number += 1
                if len(carried) > MAX_RECORD_BYTES:
                    raise ValueError(
                        f"{self.path}, line {self.first_line_of(number, framing)}: the row is over "
                        f"{MAX_RECORD_BYTES >> 20} MiB long. Is a quotation mark left open?"
                    )
        yield Chunk(number, b"".join([framing.prefix, carried, fresh]), 1.0)

    def first_line_of(self, number: int, framing: Framing) -> int:
        """Lines are counted by reading again, which spares the files that have no error."""
        extra = framing.prefix.count(framing.line_end)
        earlier = islice(self.chunks(framing), number)
        lines = sum(count_byte(chunk.data, framing.line_end) - extra for chunk in earlier)
        return framing.skip_lines + lines + 1

    def chunk(self, number: int, framing: Framing) -> Chunk:
        return next(islice(self.chunks(framing), number, None))

    def decode(self, data: bytes, first_line: Callable[[], int]) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = first_line() + len(data[: error.start + 1].splitlines()) - 1
            raise ValueError(
                f"{self.path}, line {line}: this is not UTF-8 text. Name the file's encoding with "
                "--encoding (cp1252 and utf-16 are common), or save it as CSV in UTF-8."
            ) from None

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield a stream of UTF-8, and the file beneath it."""
        with open(self.path, "rb") as raw:
            stream: Any = raw
            for magic, decompress in _DECOMPRESSORS.items():
                if raw.peek(8).startswith(magic):
                    stream = decompress(raw)
            if self.encoding:
                stream = codecs.EncodedFile(stream, "utf-8", self.encoding)
            try:
                yield stream, raw
            except UnicodeError as error:
                raise ValueError(f"{self.path} is not {self.encoding} text: {error}") from None
            except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
                raise ValueError(f"{self.path} is damaged or cut short: {error}") from None


def count_byte(data: bytes, byte: bytes) -> int:
    # Several times as fast as bytes.count, and it releases the GIL.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def has_regular_quotes(data: bytes, framing: Framing) -> bool:
    """Whether quotation marks come in pairs that each open a cell, or stand doubled within one."""
    assert framing.separator is not None
    codes = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero(codes == ord('"'))
    may_precede = np.zeros(256, bool)
    may_precede[list(framing.separator + framing.line_end + b'"')] = True
    return len(marks) % 2 == 0 and bool(may_precede[codes[marks[::2] - 1]].all())


def _end_of_records(data: bytes, framing: Framing) -> int:
    """`data` ends with a line end. Return the end of its last line that is outside quotes."""
    if framing.separator is None or b'"' not in data or has_regular_quotes(data, framing):
        return len(data)
    # Either a field is open, or a mark stands inside an unquoted one, as in 5" pipe.
    end, before = framing.line_end, re.escape(framing.separator) + framing.line_end
    opening = rb'(?:(?<![^%b])|(?<=[%b] ))"' % (before, before)
    piece = rb'[^"%b]++|%b(?:[^"]++|"")*+"|(?!%b)"' % (end, opening, opening)
    records = re.match(rb"(?:(?:%b)*+%b)*+" % (piece, end), data)
    return records.end() if records else 0

"""Progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

from nearplane._validation.parameters import BOOLEAN, NONE

PROGRESS = BOOLEAN | NONE


@contextmanager
def progress_bar(
    shown: bool | None, total: int | None, description: str, unit: str
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar on standard error by a number of steps.

    With `shown=None` the bar appears only on a terminal, and only once the job has run a second.
    """
    if not (sys.stderr and sys.stderr.isatty() if shown is None else shown):
        yield lambda steps: None
        return
    delay = 0 if shown else 1
    with tqdm(total=total, desc=description, unit=unit, delay=delay, leave=bool(shown)) as bar:
        yield bar.update

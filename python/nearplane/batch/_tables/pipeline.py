"""Reading a few blocks ahead, on other threads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

from nearplane._progress import progress_bar
from nearplane._threads import thread_count
from nearplane.batch._tables.table import Block, Selection, Table, Task
from nearplane.batch._tables.totals import Totals

# Each reader holds a block, and Polars spreads the parsing of one over all cores anyway.
_MAX_READERS = 4


@contextmanager
def read_blocks[Result](
    table: Table,
    selection: Selection,
    prepare: Callable[[Block], Result],
    progress: bool | None = False,
    refuse_totals: bool = False,
) -> Iterator[Iterator[Result]]:
    """Yield an iterator of `prepare(block)`, in the table's order.

    `prepare` runs on the readers' threads, which Ctrl-C does not reach, so it must be quick.
    """
    # One more than there are cores keeps them busy while a reader waits for the GIL.
    n_readers = min(thread_count() + 1, _MAX_READERS)
    _recycle_large_allocations()
    pool = ThreadPoolExecutor(n_readers)
    tasks = table.tasks(selection)

    def run(task: Task) -> tuple[int, Totals | None, Result]:
        block = task()
        totals = Totals.of(block) if refuse_totals and table.from_spreadsheet else None
        return int(100 * block.progress), totals, prepare(block)

    def results(advance: Callable[[int], object]) -> Iterator[Result]:
        pending: deque[Future[tuple[int, Totals | None, Result]]] = deque()
        shown, so_far = 0, None
        while True:
            while len(pending) <= n_readers and (task := next(tasks, None)):
                pending.append(pool.submit(run, task))
            if not pending:
                break
            percent, totals, result = _result_of(pending.popleft())
            if totals is not None:
                so_far = totals if so_far is None else so_far.then(totals)
            yield result
            advance(percent - shown)
            shown = percent
        if so_far is not None:
            so_far.check()

    try:
        with progress_bar(progress, 100, table.title[-30:], "%") as advance:
            yield results(advance)
    finally:
        pool.shutdown(cancel_futures=True)
        tasks.close()


@cache
def _recycle_large_allocations() -> None:
    """glibc keeps freed blocks only up to the largest size that it has seen freed, at most 32 MiB.

    Touching fresh pages for every chunk cost a third of a CSV job.
    """
    bytes(31 << 20)


def _result_of[Result](future: Future[Result]) -> Result:
    # Polars' handler for Ctrl-C makes the system resume any wait that has no time limit.
    while not wait([future], timeout=0.1).done:
        pass
    return future.result()

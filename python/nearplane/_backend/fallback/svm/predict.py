"""Decision values and votes."""

import numpy as np

from nearplane._backend.contract.arrays import Rows
from nearplane._backend.contract.svm import PRECOMPUTED, Kernel
from nearplane._backend.fallback.runtime import jit, jit_reordered, parallel_blocks, read_only
from nearplane._backend.fallback.svm.kernels import Columns, as_matrix
from nearplane._types import Codes, Doubles, Indices


def decide(
    vectors: Rows | None,
    kernel: Kernel,
    coef: Doubles,
    group_sizes: Codes,
    intercept: Doubles,
    queries: Rows,
    signs_only: bool,
    threads: int,
) -> Doubles:
    X = as_matrix(queries)
    points = None if vectors is None or kernel[0] == PRECOMPUTED else as_matrix(vectors)
    n_classes, n_vectors = len(coef) + 1, coef.shape[1]
    if (
        n_classes < 2
        or group_sizes.dtype != np.int32
        or any(part.dtype != np.float64 for part in (coef, intercept, points) if part is not None)
        or (coef.ndim, group_sizes.ndim) != (2, 1)
        or len(group_sizes) > n_classes
        or group_sizes.min(initial=0) < 0
        or group_sizes.sum() != n_vectors
        or intercept.shape != (n_classes * (n_classes - 1) // 2,)
        or (X.shape[1] != n_vectors if points is None else points.shape != (n_vectors, X.shape[1]))
    ):
        raise ValueError("The model's internal representation was altered: its arrays disagree.")
    columns = None if points is None else Columns(points, kernel)
    starts = np.concatenate([[0], np.cumsum(group_sizes, dtype=np.int64)])
    out = np.tile(intercept, (X.shape[0], 1))

    def decide_block(begin: int, end: int) -> None:
        values = X[begin:end] if columns is None else columns.values(X, begin, end)
        _add_weighted(read_only(values), read_only(coef), starts, out[begin:end])

    block_rows = 1 + 2**18 // (n_vectors + 1) if columns is None else columns.block_rows
    parallel_blocks(len(out), block_rows, decide_block, threads)
    return out


@jit_reordered
def _add_weighted(values: Doubles, coef: Doubles, starts: Indices, out: Doubles) -> None:
    n_classes = len(coef) + 1
    for q in range(len(values)):
        for group in range(len(starts) - 1):
            x = values[q, starts[group] : starts[group + 1]]
            for r in range(len(coef)):
                weights = coef[r, starts[group] : starts[group + 1]]
                total = 0.0
                for i in range(len(x)):
                    total += weights[i] * x[i]
                low, high = (r, group) if r < group else (group, r + 1)
                out[q, low * (2 * n_classes - low - 3) // 2 + high - 1] += total


def tally(decisions: Doubles, n_classes: int, threads: int) -> Doubles:
    if n_classes < 2 or decisions.shape[1] != n_classes * (n_classes - 1) // 2:
        raise ValueError("The model's internal representation was altered: its shapes disagree.")
    votes, sums = np.zeros((2, len(decisions), n_classes))
    _count_votes(read_only(decisions), votes, sums)
    scores: Doubles = votes + sums / (3 * (np.abs(sums) + 1))
    return scores


@jit
def _count_votes(decisions: Doubles, votes: Doubles, sums: Doubles) -> None:
    for q in range(len(decisions)):
        pair = 0
        for low in range(votes.shape[1]):
            for high in range(low + 1, votes.shape[1]):
                votes[q, high if decisions[q, pair] < 0 else low] += 1
                sums[q, low] += decisions[q, pair]
                sums[q, high] -= decisions[q, pair]
                pair += 1

"""The tables of ratios, in Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import geometric_mean
from typing import Any

from benchmarks.harness import BASELINE, role_of

Run = Mapping[str, Any]


def ratio_tables(runs: Iterable[Run]) -> str:
    families: dict[str, dict[str, dict[str, Run]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        if "family" in run:
            families[run["family"]][run["case"]][run["contestant"]] = run
    return "\n".join(_table(family, cases) for family, cases in families.items())


def _table(family: str, cases: Mapping[str, Mapping[str, Run]]) -> str:
    names = list(dict.fromkeys(name for runs in cases.values() for name in runs))
    names.sort(key=lambda name: ("cpp", "peers", "numba", BASELINE).index(role_of(name)))
    ratios = {case: _ratio(runs) for case, runs in cases.items()}
    rows = [["case", "ratio", *names]]
    for case, runs in cases.items():
        ratio = f"{ratios[case]:.1f}" if ratios[case] else ""
        rows.append([case, ratio, *(_cell(runs.get(name)) for name in names)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in rows]
    if known := [ratio for ratio in ratios.values() if ratio]:
        lines += ["", f"Geometric mean {geometric_mean(known):.1f}, floor {min(known):.1f}."]
    return "\n".join(["", f"### {family}", "", *lines])


def _ratio(runs: Mapping[str, Run]) -> float | None:
    """The fastest correct peer's time over that of the C++ back end."""
    correct = {name: run["seconds"] for name, run in runs.items() if run["correct"]}
    peers = [seconds for name, seconds in correct.items() if role_of(name) == "peers"]
    return min(peers) / correct["cpp"] if peers and "cpp" in correct else None


def _cell(run: Run | None) -> str:
    if run is None:
        return ""
    seconds = run["seconds"]
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}" + ("" if run["correct"] else " (wrong)")

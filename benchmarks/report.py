"""The tables of ratios, in Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean
from typing import Any

from benchmarks.harness import BASELINE, role_of

Run = Mapping[str, Any]
# The runs of each case, by contestant.
Cases = Mapping[str, Mapping[str, Run]]


def ratio_tables(runs: Iterable[Run]) -> str:
    families: dict[str, dict[str, dict[str, Run]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        if "family" in run:
            families[run["family"]][run["case"]][run["contestant"]] = run
    tables = [_table(family, cases) for family, cases in families.items()]
    return "\n".join(tables + [_summary(families)] * (len(families) > 1))


def _table(family: str, cases: Cases) -> str:
    names = list(dict.fromkeys(name for runs in cases.values() for name in runs))
    names.sort(key=lambda name: ("cpp", "peers", "numba", BASELINE).index(role_of(name)))
    ratios = _ratios(cases, _is_peer)
    rows = [["case", "ratio", *names]]
    for case, runs in cases.items():
        ratio = f"{ratios[case]:.1f}" if case in ratios else ""
        rows.append([case, ratio, *(_cell(runs.get(name)) for name in names)])
    lines = _markdown(rows)
    if known := ratios.values():
        lines += ["", f"Geometric mean {geometric_mean(known):.1f}, floor {min(known):.1f}."]
    return "\n".join(["", f"### {family}", "", *lines])


def _summary(families: Mapping[str, Cases]) -> str:
    """Mean / floor for each family, and for all together."""
    everything = {
        f"{family}, {case}": runs
        for family, cases in families.items()
        for case, runs in cases.items()
    }
    rivals = _is_peer, lambda name: name.startswith("sklearn"), lambda name: name == BASELINE
    rows = [["family", "cases", "fastest peer", "sklearn", BASELINE, "worst case"]]
    for family, cases in {**families, "all": everything}.items():
        columns = [_ratios(cases, is_rival) for is_rival in rivals]
        figures = [
            f"{geometric_mean(ratios.values()):.1f} / {min(ratios.values()):.1f}" if ratios else ""
            for ratios in columns
        ]
        worst = min(columns[0], key=columns[0].__getitem__, default="")
        rows.append([family, str(len(cases)), *figures, worst])
    return "\n".join(["", "### Summary", "", *_markdown(rows)])


def _markdown(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return ["| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in rows]


def _is_peer(name: str) -> bool:
    return role_of(name) == "peers"


def _ratios(cases: Cases, is_rival: Callable[[str], bool]) -> dict[str, float]:
    """For each case, the fastest correct rival's time over that of the C++ back end."""
    ratios = {}
    for case, runs in cases.items():
        correct = {name: run["seconds"] for name, run in runs.items() if run["correct"]}
        rivals = [seconds for name, seconds in correct.items() if is_rival(name)]
        if rivals and "cpp" in correct:
            ratios[case] = min(rivals) / correct["cpp"]
    return ratios


def _cell(run: Run | None) -> str:
    if run is None:
        return ""
    seconds = run["seconds"]
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}" + ("" if run["correct"] else " (wrong)")

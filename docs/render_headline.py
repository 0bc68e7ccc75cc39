"""Draw the README's table of ratios as a chart: python docs/render_headline.py"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent
ROW = re.compile(r"^\| \[(.+?)\]\(.+?\) \|.+\| ([\d.]+)x \| ([\d.]+)x \|$", re.MULTILINE)

rows = ROW.findall((DOCS.parent / "README.md").read_text())
jobs = [job.replace("`", "") for job, _, _ in rows]
means, floors = ([float(row[column]) for row in rows] for column in (1, 2))

figure = Figure(figsize=(8, 1 + 0.3 * len(rows)), layout="constrained")
ax = figure.subplots()
ax.barh(jobs, [mean - 1 for mean in means], 0.65, left=1, color="#56B4E9", label="geometric mean")
ax.plot(floors, jobs, "k|", markersize=11, markeredgewidth=2, label="worst case")
ax.bar_label(ax.containers[0], [f"{mean:.1f}x" for mean in means], padding=4)
ax.set(
    xscale="log",
    xlim=(0.9 * min(1, *floors), 1.6 * max(means)),
    xlabel="times as fast as the fastest correct peer",
)
ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < 1.6 * max(means)]
ax.set_xticks(ticks, map(str, ticks))
ax.minorticks_off()
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper right", ncols=2, frameon=False)
figure.savefig(DOCS / "images" / "headline.png", dpi=100)

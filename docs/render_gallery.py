"""Run the scripts in examples/ and save their figures in images/gallery/."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parent

plt.switch_backend("agg")
for script in sorted(DOCS.glob("examples/*.py")):
    figure = runpy.run_path(str(script))["figure"]
    figure.savefig(buffer := io.BytesIO(), dpi=90)
    plt.close(figure)
    # A palette makes the file a third of the size.
    image = Image.open(buffer).convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE)
    image.save(DOCS / "images" / "gallery" / f"{script.stem}.png", optimize=True)

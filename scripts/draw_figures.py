"""Draw the manual's figures by running its pages: `python scripts/draw_figures.py [PAGE.md ...]`.

A Python block that leaves a figure open, and has an image straight after it, is that image's source. The image
records a digest of the page's code up to there, by which the tests tell that it is out of date.
"""

import contextlib
import hashlib
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

ROOT = Path(__file__).resolve().parent.parent
DIGEST_KEY = "code"
_BLOCK = re.compile(r"^```python\n(?P<code>.*?)^```$(?:\s*!\[[^\]]*\]\((?P<image>[^)]+)\))?", re.MULTILINE | re.DOTALL)
_STYLE = {
    "figure.figsize": (6.4, 3.6),
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['#2a6f97', '#e07b1a', '#2a9d7c', '#a45aa8'])",
    "legend.fontsize": "small",
    "legend.edgecolor": "none",
}


class Drawing(NamedTuple):
    figure: Figure
    path: Path
    digest: str


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_page(page: Path, folder: Path, namespace: dict | None = None) -> Iterator[Drawing]:
    """Run a page's Python blocks in order and in one namespace, in a scratch folder that holds the examples."""
    text, digest = page.read_text("utf-8"), hashlib.sha256()
    namespace = {} if namespace is None else namespace
    shutil.copytree(ROOT / "examples", folder / "examples")
    matplotlib.use("agg")
    with contextlib.chdir(folder), matplotlib.rc_context(_STYLE):
        for block in _BLOCK.finditer(text):
            # Blank lines in front make a traceback's line numbers those of the page.
            source = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
            digest.update("".join(source.split()).encode())
            try:
                exec(compile(source, str(page), "exec"), namespace)
                if block["image"] and pyplot.get_fignums():
                    yield Drawing(pyplot.gcf(), (page.parent / block["image"]).resolve(), digest.hexdigest())
            finally:
                pyplot.close("all")


def save(drawing: Drawing) -> None:
    """With a palette, which makes the file a third of the size."""
    drawing.figure.savefig(pixels := io.BytesIO(), format="png", dpi=110)
    notes = PngImagePlugin.PngInfo()
    notes.add_text(DIGEST_KEY, drawing.digest)
    image = Image.open(pixels).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(drawing.path, pnginfo=notes, optimize=True)


def main() -> None:
    for page in [Path(name).resolve() for name in sys.argv[1:]] or pages():
        if not any(block["image"] for block in _BLOCK.finditer(page.read_text("utf-8"))):
            continue
        with tempfile.TemporaryDirectory() as folder:
            for drawing in run_page(page, Path(folder)):
                save(drawing)
                print("Drew", drawing.path.relative_to(ROOT))


if __name__ == "__main__":
    main()

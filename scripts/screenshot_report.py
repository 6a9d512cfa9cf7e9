"""Remake docs/images/report.png: the report on the example table with six typing errors in it. Needs Chromium."""

import contextlib
import csv
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ellipsa.cli import main

ROOT = Path(__file__).parent.parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_OFFLINE = "--disable-quic --disable-background-networking --disable-component-update --disable-sync --no-first-run"


def browse(page, screenshot, width=1000, height=1000):
    """Open a page in headless Chromium and save a screenshot. Returns the document as the browser built it."""
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--disable-gpu", "--hide-scrollbars", *_OFFLINE.split(), *["--no-sandbox"] * as_root]
        flags += [f"--user-data-dir={profile}", f"--window-size={width},{height}"]
        flags += [f"--screenshot={Path(screenshot).resolve()}", "--dump-dom"]
        command = [CHROMIUM, *flags, Path(page).resolve().as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout


def write_table_with_errors(path):
    with open(ROOT / "examples" / "penguins.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in (0, 160, 290):
        rows[row]["body_mass_g"] += "0"
    rows[40]["species"], rows[77]["species"], rows[210]["species"] = "Adeile", "Adelei", "Gento"
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    from PIL import Image

    if CHROMIUM is None:
        raise SystemExit("Chromium is not on PATH.")
    target = ROOT / "docs" / "images" / "report.png"
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_table_with_errors("penguins.csv")
        if status := main(["screen", "penguins.csv", "--report", "report.html"]):
            raise SystemExit(status)
        browse("report.html", "report.png", width=1100, height=1010)
        Image.open("report.png").convert("RGB").quantize(128).save(target, optimize=True)

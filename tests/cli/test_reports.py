import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from scripts.screenshot_report import CHROMIUM, browse

COMMANDS = [
    "screen {}",
    "impute {}",
    "predict {} {} --target bill_depth_mm",
    "predict {} {} --target <script>alert(1)</script>",
    "sample {} -n 50",
    "drift {} {}",
    "graph {}",
    "whiten {}",
    "describe {}",
    "fit {} -o model.ellipsa",
]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    @property
    def chart_text(self):
        """Parsing also shows that each chart is well formed, without which a browser draws nothing."""
        images = (base64.b64decode(value.partition(",")[2]) for name, value in self.attributes if name == "src")
        return "".join(text for image in images for text in ElementTree.fromstring(image).itertext())

    def assert_inert(self):
        assert not self.tags & {"script", "iframe", "object", "form", "a"}
        assert not [name for name, _ in self.attributes if name.startswith("on")]
        assert all(value.startswith("data:") for name, value in self.attributes if name in ("src", "href"))


def report(ellipsa, *arguments):
    ellipsa(*arguments, "--report", "report.html")
    return Page(Path("report.html").read_text("utf-8"))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_page_stands_alone_and_keeps_users_text_as_text(ellipsa, hostile, command):
    page = report(ellipsa, *command.replace("{}", hostile).split())
    page.assert_inert()
    assert "<b>hostile.csv" in page.text
    assert "<script>alert(1)</script>" in page.text
    assert "부리 길이" in page.text
    assert (page.text + page.chart_text).replace("\n", "").isprintable()


def test_charts_show_names_as_they_are(ellipsa, hostile):
    text = report(ellipsa, "graph", hostile).chart_text
    assert "부리 길이" in text
    assert "$\\x{$" in text


@pytest.mark.parametrize("command", ["screen", "impute", "sample -n 0", "whiten", "describe", "drift {}"])
def test_one_column_makes_a_page(ellipsa, penguins, write, command):
    table = write("one.csv", [{"mass": row["body_mass_g"]} for row in penguins[4:100]])
    name, *rest = command.format(table).split()
    assert "mass" in report(ellipsa, name, table, *rest).text


def test_the_page_stays_small_however_many_rows_are_flagged(ellipsa, rng):
    columns = {name: rng.normal(size=60_000) for name in "abc"}
    pyarrow.parquet.write_table(pa.table(columns), "long.parquet")
    assert "The first 100 of 5," in report(ellipsa, "screen", "long.parquet", "--alpha", 0.09).text
    assert Path("report.html").stat().st_size < 400_000


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_a_browser_draws_the_page_and_runs_nothing(ellipsa, hostile):
    ellipsa("screen", hostile, "--report", "report.html")
    page = Page(browse("report.html", "page.png", height=2400))
    page.assert_inert()
    assert "부리 길이 is 391, probably 39.1" in page.text
    pixels = matplotlib.image.imread("page.png")[..., :3]
    marked = np.array([0xFB, 0xE6, 0xDF]) / 255
    assert np.isclose(pixels, marked, atol=0.004).all(axis=-1).sum() > 300, "the cells to blame should be coloured"


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_nothing_runs_off_a_phone(ellipsa, hostile):
    ellipsa("screen", hostile, "--report", "report.html")
    # A window cannot be made as narrow as a phone, but a frame can.
    Path("phone.html").write_text(
        '<body style="margin:0"><iframe src="report.html" width=360 height=2500 frameborder=0>'
    )
    browse("phone.html", "phone.png", width=600, height=2400)
    inked = (matplotlib.image.imread("phone.png")[..., :3] < 0.99).any(axis=(0, 2))
    assert inked[20:340].all()
    assert not inked[350:].any()


def test_top_0_quotes_no_cell(ellipsa, hostile):
    page = report(ellipsa, "screen", hostile, "--top", 0)
    assert "1 value in 부리 길이 is 10 times too large" in page.text
    assert "391" not in page.text + page.chart_text

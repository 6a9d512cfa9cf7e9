"""A summary as one HTML page that needs no other file, no script and no network."""

import base64
import io
import warnings

import jinja2
import numpy as np

from ellipsa.report.inputs import by_kind, output_sentences
from ellipsa.report.summary import Chart, Summary
from ellipsa.report.wording import count, shown

_MOST_COLUMNS_LISTED = 100
_MOST_VECTOR_MARKS = 400
_RASTER_DPI = 130
# Text stays text, so that the reader's fonts show it even where the writer's machine has none for the script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ellipsa", "text.parse_math": False, "font.size": 9.5}


def render_page(command: str, summary: Summary, most: int) -> str:
    """`most` is the length of a list."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ellipsa", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: shown(value) if type(value) is str else value,
    )
    environment.filters |= {"count": count, "image": _image, "sentences": output_sentences}
    environment.filters["by_kind"] = lambda readings: by_kind(readings, _MOST_COLUMNS_LISTED)
    return environment.get_template("page.html.jinja").render(command=command, summary=summary, most=most)


def _image(chart: Chart) -> str:
    """An address that holds the chart as SVG. A browser runs nothing in an image."""
    import matplotlib.style
    from markupsafe import Markup
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((chart.width, chart.height), layout="constrained")
        panels = figure.subplots(1, chart.n_panels, squeeze=False)[0]
        chart.draw(*panels)
        for marks in (marks for panel in panels for marks in panel.collections):
            marks.set_rasterized(np.shape(marks.get_offsets())[0] > _MOST_VECTOR_MARKS)
        figure.savefig(drawn := io.BytesIO(), format="svg", dpi=_RASTER_DPI, metadata={"Date": None})
    return Markup("data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode())

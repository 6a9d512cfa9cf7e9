"""The manual's examples run, its figures are up to date, and its links lead somewhere."""

import re
from importlib import import_module
from urllib.parse import unquote, urlsplit

import pytest
from PIL import Image

from scripts.build_reference import PUBLIC, RETURNED, build
from scripts.draw_figures import DIGEST_KEY, ROOT, pages, run_page


def name_of(page):
    return str(page.relative_to(ROOT))


def outside_blocks(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def links_in(page):
    prose = re.sub(r"`[^`\n]*`", "", outside_blocks(page))
    return re.findall(r"\]\(([^)\s]+)", prose) + re.findall(r'(?:src|href)="([^"]+)"', prose)


def anchors_in(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.*)", outside_blocks(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages(), ids=name_of)
def test_examples_run_and_figures_match_them(page, tmp_path):
    for drawing in run_page(page, tmp_path):
        drawing.figure.draw_without_rendering()
        with Image.open(drawing.path) as image:
            assert image.info.get(DIGEST_KEY) == drawing.digest, f"{drawing.path.name} is out of date: `make figures`"


@pytest.mark.parametrize("page", sorted({*pages(), *ROOT.glob("*.md"), *ROOT.glob("examples/*.md")}), ids=name_of)
def test_relative_links_and_images_resolve(page):
    broken = []
    for link in map(urlsplit, links_in(page)):
        if link.scheme:
            continue
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        if not (target.exists() and target.is_relative_to(ROOT)) or (
            link.fragment and target.suffix == ".md" and unquote(link.fragment) not in anchors_in(target)
        ):
            broken.append(link.geturl())
    assert not broken


def test_images_are_used_and_small():
    used = {(page.parent / urlsplit(link).path).resolve() for page in pages() for link in links_in(page)}
    images = set((ROOT / "docs" / "images").iterdir())
    assert images <= used
    assert sum(image.stat().st_size for image in images) < 1_500_000


@pytest.mark.filterwarnings("error::UserWarning")
def test_reference_covers_every_public_name(tmp_path):
    build(tmp_path)
    exported = {name: import_module(name).__all__ for name in PUBLIC}
    exported["ellipsa"] = [*exported["ellipsa"], "Normal.probability", "Beta.ppf"]
    for module, names in (exported | RETURNED).items():
        page = (tmp_path / f"{module.replace('.', '/')}.html").read_text("utf-8")
        assert [name for name in names if f'id="{name}"' not in page and f"{module}.{name}" not in PUBLIC] == []

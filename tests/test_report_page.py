"""The HTML report, laid out by a real browser."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from html import escape

import lxml.html
import pytest

from murena.model.tree import Test
from murena.report import html
from tests import models
from tests.models import leaf, split

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run
--disable-background-networking --disable-component-update --disable-sync"""
MARKUP = "</style></pre><marquee>\"'&amp;\x07" + "w" * 200

MODELS = {
    "2 leaves": models.with_leaves(2),
    "200 leaves": models.with_leaves(200),
    "classes": models.classification(),
    "ensemble": models.ensemble(),
    "markup": replace(
        models.regression(), trees=(split(Test(1, categories=(MARKUP,)), leaf(1, 0.0), leaf(1, 1.0)),), notes=(MARKUP,)
    ),
}
WIDTHS = [360, 1200]

# The report runs no script, so each one sits in a frame and is measured from outside.
MEASURE = """
function measure(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const leaves = () => all('.leaf').filter(each => each.checkVisibility()).length;
  const unfold = (selector, open) => all(selector).forEach(each => each.open = open);
  const found = {loaded: frame.contentWindow.performance.getEntriesByType('resource').length, first: leaves()};
  page.querySelector('.fold > summary').click();
  found.clicked = leaves();
  unfold('details', true);
  found.unfolded = leaves();
  found.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  found.narrowest = Math.min(...all('.title').map(each => each.offsetWidth));
  found.graphs = all('.selection .graph').filter(each => each.offsetHeight > 0).length;
  found.plots = all('svg').filter(each => each.clientWidth > 200).length;
  unfold('details', false);
  for (const rule of page.styleSheets[0].cssRules) if (rule.media?.mediaText == 'print') rule.media.mediaText = 'all';
  found.printed = leaves();
  return found;
}
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll('iframe')].map(measure));
"""


def page(model):
    return html.page(
        model, MARKUP, {number: f"select {number} -- {MARKUP}" for number, _ in enumerate(model.nodes(), 1)}
    )


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    if not BROWSER:
        pytest.skip("no Chromium or Chrome on PATH")
    folder, cases = tmp_path_factory.mktemp("browser"), [(name, width) for name in MODELS for width in WIDTHS]
    frames = [f'<iframe width="{width}" srcdoc="{escape(page(MODELS[name]))}"></iframe>' for name, width in cases]
    file = folder / "frames.html"
    file.write_text(f'<!DOCTYPE html><meta charset="utf-8">{"".join(frames)}<script>{MEASURE}</script>', "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", "--dump-dom", file.as_uri()]
    dumped = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout
    return dict(zip(cases, json.loads(lxml.html.fromstring(dumped).body.text), strict=True))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", MODELS)
def test_the_page_fits_its_screen_and_loads_nothing(measured, name, width):
    seen = measured[name, width]
    assert (seen["overflow"], seen["loaded"]) == (0, 0)
    assert seen["narrowest"] >= 120


@pytest.mark.parametrize("name", ["2 leaves", "200 leaves", "classes"])
def test_branches_fold_and_print_unfolded(measured, name):
    seen, leaves = measured[name, 1200], MODELS[name].leaves
    assert 0 < seen["first"] <= 16
    assert (seen["clicked"], seen["unfolded"], seen["printed"]) == (0, leaves, leaves)
    assert seen["graphs"] == 2 * leaves - 1


def test_plots_are_drawn_at_a_legible_size(measured):
    numeric = sum(not feature.is_category for feature in models.FEATURES)
    assert measured["ensemble", 360]["plots"] == numeric + 1  # and predicted against actual


def test_names_and_values_stay_text():
    document = lxml.html.fromstring(page(MODELS["markup"]))
    assert not document.xpath("//marquee | //script | //*[@src or @href]")
    for tag in ("h1", "pre", "p"):
        assert any("</pre><marquee>" in each.text_content() for each in document.iter(tag))
    assert "\x07" not in document.text_content()


def test_a_branch_shows_its_own_graph_and_sql():
    document = lxml.html.fromstring(page(models.regression()))
    (panel,) = document.xpath("//details[@class='selection'][contains(p, 'node 5')]")
    assert panel.findtext("pre").startswith("select 5 ")
    assert panel.xpath(".//b/text()") == ["Customer", "Order "]
    assert panel.xpath(".//li[@class='absent']//p[@class='condition']/text()") == ["Order.Status = 'late'"]


def test_the_confusion_matrix_has_a_row_for_each_actual_class():
    rows = lxml.html.fromstring(page(MODELS["classes"])).xpath("//table[@class='confusion']/tr")
    assert [cell.text for cell in rows[2]] == ["silver", "18", "15", "12"]


def test_a_fragment_is_one_element_of_the_page():
    fragment = html.fragment(models.regression(), "m", {})
    assert lxml.html.fragment_fromstring(fragment).get("class") == "murena"
    assert fragment.strip() in html.page(models.regression(), "m", {})

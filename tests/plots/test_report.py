import os
import shutil

import numpy as np
import pytest

import agnz
from agnz.catalogue import write_table
from agnz.cli.app import main
from agnz.plots import report
from tests.analysis.samples import gaussian_prediction, radio_sources, scored_sample

MARKUP = '</td></title><img src=x onerror="window.ran=1"><script>window.ran=1</script>'
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    table = radio_sources().append_column("name", [[MARKUP, *(f"J{row}" for row in range(1, 400))]])
    labels = [MARKUP, *table["spec_class"].to_pylist()[1:]]
    write_table(table.drop_columns("spec_class").append_column("spec_class", [labels]), folder / "in.parquet")
    words = ["report", folder / "in.parquet", "-m", "radio", "--title", MARKUP, "-o", folder / "report.html"]
    assert main([str(word) for word in words]) == 0
    return folder / "report.html"


@pytest.fixture(scope="module")
def browsed(written):
    """The open page, with what it requested and complained of."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("AGNZ_REQUIRE_DATA") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, requests, problems = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.goto(written.as_uri())
        yield page, requests, problems
        browser.close()


def test_the_page_is_whole_and_self_contained(browsed, written):
    page, requests, problems = browsed
    headings = ["What was read", "Flags and classes", "Redshift distribution", "Evaluation", "Sources"]
    assert page.locator("h2").all_inner_texts() == headings
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.locator("#sources tbody tr").count() == 400
    assert page.locator("#sources svg").count() > 390
    assert ([url for url in requests if not url.startswith("data:")], problems) == ([written.as_uri()], [])
    assert str(written.parent) not in written.read_text()
    scatter = agnz.evaluate(written.with_name("in.parquet"), "radio")["scatter"].value
    assert f"{scatter:.4f}" in page.locator("tr", has_text="Scatter").inner_text()


def test_users_text_stays_text(browsed):
    page = browsed[0]
    assert page.title() == page.locator("h1").inner_text() == MARKUP
    assert page.locator("#sources td").nth(1).inner_text() == MARKUP
    assert page.evaluate("[window.ran === undefined, document.scripts.length]") == [True, 1]


def test_a_heading_sorts_the_sources(browsed):
    page = browsed[0]
    for heading in ("z_median", "Row"):
        place = page.locator("#sources th").all_inner_texts().index(heading) + 1
        for descending in (False, True):
            page.locator("#sources button").nth(place - 1).click()
            values = [
                float(text)
                for text in page.locator(f"#sources td:nth-child({place})").all_inner_texts()
                if text
            ]
            assert values == sorted(values, reverse=descending)


def test_the_page_stays_small_for_a_large_run(tmp_path):
    report(scored_sample(120_000)[0], tmp_path / "large.html")
    page = (tmp_path / "large.html").read_text()
    assert len(page) < 1_200_000
    assert "A random 1,000 of the 120,000 rows" in page


@pytest.mark.parametrize("means", [[], [np.nan], [1.0]])
def test_runs_with_few_or_no_answers_still_get_a_page(tmp_path, means):
    report(gaussian_prediction(means, 0.1, z_spec=np.ones(len(means))), tmp_path / "small.html")
    assert f"All {len(means)} rows" in (tmp_path / "small.html").read_text()

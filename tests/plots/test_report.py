import json
import os
import re
import shutil

import numpy as np
import pytest

import agnz
from agnz.catalogue import write_table
from agnz.cli.app import main
from agnz.plots import report
from tests.analysis.samples import gaussian_prediction, point_sources, radio_sources, scored_sample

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
    assert page.locator("#sources tbody tr").count() == page.locator("#sources svg").count() == 100
    assert ([url for url in requests if not url.startswith("data:")], problems) == ([written.as_uri()], [])
    assert str(written.parent) not in written.read_text()
    scatter = agnz.evaluate(written.with_name("in.parquet"), "radio")["scatter"].value
    assert f"{scatter:.4f}" in page.locator("tr", has_text="Scatter").inner_text()


def test_users_text_stays_text(browsed):
    page = browsed[0]
    assert page.title() == page.locator("h1").inner_text() == MARKUP
    page.fill("#find", "</td>")
    assert page.locator("#sources td").nth(1).inner_text() == MARKUP
    assert page.evaluate("[window.ran === undefined, document.scripts.length]") == [True, 2]
    page.fill("#find", "")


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


def test_any_of_twenty_thousand_sources_is_found_by_name(browsed, tmp_path):
    rng, rows = np.random.default_rng(0), 20_000
    ra, dec, names = rng.uniform(0, 360, rows), rng.uniform(-90, 90, rows), [f"PKS J{n}" for n in range(rows)]
    means = rng.uniform(1, 4, rows)
    prediction = gaussian_prediction(means, 0.1, name=names, ra=ra, dec=dec)
    report(prediction, tmp_path / "large.html", z_range=(3.5, None))
    assert (tmp_path / "large.html").stat().st_size < 4_000_000
    page = browsed[0].context.browser.new_page()
    page.goto((tmp_path / "large.html").as_uri())
    page.click("#next")
    assert page.inner_text("#shown") == f"101 to 200 of {np.sum(means > 3.5):,}"
    for row in (1, int(means.argmin()), rows - 1):
        page.fill("#find", f"pksj{row}")
        cells = page.locator("#sources tbody tr").first.locator("td").all_inner_texts()
        assert cells[:4] == [str(row), names[row], f"{ra[row]:.5f}", f"{dec[row]:.5f}"]
    page.fill("#find", "3C 273")
    assert page.inner_text("#shown") == "No such source in this list"


def listed(path):
    data = json.loads(re.search(r'application/json">(.*?)</script>', path.read_text())[1])
    return dict(zip(data["names"], data["columns"], strict=True)) | {"selected": data["selected"]}


def test_a_long_run_keeps_the_rows_that_select_would(tmp_path):
    prediction, *_, chances, _ = scored_sample(70_000)
    wanted = {"of_class": "lerg,herg", "z_column": "none", "class_column": "none"}
    report(prediction, tmp_path / "best.html", count=50, min_probability=0.9, **wanted)
    found = listed(tmp_path / "best.html")
    assert found["Row"] == np.argsort(-chances[:, :2].sum(axis=1))[:50].tolist()
    assert found["selected"] == len(agnz.select(prediction, min_probability=0.9, **wanted))
    assert "The best 50 of the 70,000 rows" in (tmp_path / "best.html").read_text()


def test_without_a_selection_clean_and_narrow_rows_come_first(tmp_path):
    flags = np.array([0, 0, agnz.Quality.POOR_FIT, 0])
    report(gaussian_prediction([np.nan, 1, 1, 1], [1, 0.3, 0.01, 0.1], flags=flags), tmp_path / "page.html")
    assert listed(tmp_path / "page.html")["Row"] == [3, 1, 2, 0]


def test_a_saved_selection_keeps_its_ranking(tmp_path):
    chosen = agnz.select(radio_sources(), "radio", of_class="herg", count=30).table
    agnz.select(radio_sources(), "radio", of_class="herg", count=30, output=tmp_path / "herg.fits")
    report(tmp_path / "herg.fits", tmp_path / "page.html")
    assert listed(tmp_path / "page.html")["Row"] == np.argsort(-chosen["p_selected"]).tolist()


def test_the_report_takes_the_options_that_it_advises(tmp_path):
    write_table(point_sources(), tmp_path / "in.parquet")
    line = ["report", str(tmp_path / "in.parquet"), "-m", "quasar", "-o", str(page := tmp_path / "page.html")]
    assert main([*line, "--class-column", "none"]) == 0
    advice = re.findall(r"add (--[^.]+)\.", page.read_text())
    assert "--pure" in advice
    assert "weighted by p_qso" in page.read_text()
    assert main([*line, "--class-column", "none", "--overwrite", *" ".join(advice).split()]) == 0
    assert "weighted by p_qso" not in page.read_text()


@pytest.mark.parametrize("means", [[], [np.nan], [1.0]])
def test_runs_with_few_or_no_answers_still_get_a_page(tmp_path, means):
    report(gaussian_prediction(means, 0.1, z_spec=np.ones(len(means))), tmp_path / "small.html")
    assert f"All {len(means)} rows" in (tmp_path / "small.html").read_text()

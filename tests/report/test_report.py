"""The report, in a real browser."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from samples import table

from gddist.report.log import thinned

HOSTILE = "</script><img src=x onerror=alert(1)><!--plotly-->{{7*7}}"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    problems, page = [], browser.new_page(offline=True)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("request", lambda request: request.url.endswith(".html") or problems.append(request.url))

    def opened(path):
        page.goto(f"file://{path}")
        for label in page.locator("#controls label").all():
            label.click()
        assert page.locator("#cost .scatterlayer .trace").count()
        return page

    yield opened
    page.close()
    assert not problems


RUNS = {
    "Converged": {"l1": [0, 0.1], "validation": 0.2},
    "Diverged": {"method": "gd", "learning_rate": 1e150},
    "Noisy": {"method": "sgd", "learning_rate": 0.05, "schedule": "constant", "average": False, "max_passes": 40},
    "Slow": {"method": "gd", "max_iterations": 0},
}


@pytest.mark.parametrize("verdict", RUNS)
def test_the_report_opens_offline_and_names_stay_text(fit, visit, verdict):
    frame = table().rename(columns={"x1": HOSTILE}).assign(**{f"{HOSTILE}2": 1})
    run = fit(frame, name=HOSTILE, **RUNS[verdict])
    page = visit(f"{run.folder.url}/report.html")
    assert page.inner_text("h1") == verdict
    assert f"{HOSTILE}2: constant" in page.inner_text("main")
    assert page.locator("img").count() == 0
    assert page.locator(".command").count() == (verdict != "Converged")


def test_a_sweep_is_labelled(fit, visit):
    page = visit(f"{fit(table(), method='gd').folder.url}/report.html")
    fates = page.locator("section:has(#candidates) td:nth-child(2)").all_inner_texts()
    assert list(dict.fromkeys(fates)) == ["too small", "chosen", "too large"]
    assert page.locator("#candidates .scatterlayer .trace").count() == len(fates)


def test_the_command_rebuilds_and_compares(fit, visit, command):
    first, second = fit(table(), name=HOSTILE), fit(table(), method="sgd")
    original = first.folder.read("report.html")
    first.folder.write("report.html", b"")
    command("report", first.folder.run_id)
    assert first.folder.read("report.html") == original
    page = visit(json.loads(command("report", first.folder.url, second.folder.url, "--json").stdout)["report"])
    assert page.locator("#cost .legendtext").all_text_contents() == [f"1: {HOSTILE}", "2: job"]
    assert page.locator("tr:has-text('optimizer.method') td").all_inner_texts() == ["optimizer.method", "auto", "sgd"]


def test_three_million_points_thin_to_a_few_thousand_and_keep_each_spike():
    costs, spikes = np.linspace(2, 1, 3_000_001), [777_777, 2_000_001, 2_999_998]
    costs[spikes] = 5, 0.5, 1.01
    kept = thinned([costs])
    assert len(kept) < 2000
    assert {0, *spikes, 3_000_000} <= set(kept)

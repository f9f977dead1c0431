"""The HTML reports of a run and of a comparison."""

import base64
import re
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pirlink
from pirlink import PirlinkError
from pirlink.cli import pirlink as cli
from pirlink.presentation.formatting import format_elapsed_time, format_label
from pirlink.report import window_charts
from pirlink.report.comparison_charts import find_pareto_front
from pirlink.report.time_series import MAX_BIN_COUNT, Lane, TimeSeriesPlotter
from pirlink.runfile.summary import count_rhythms
from tests.host.run_fixtures import MARKUP, execute_sql, record_markup_run


def extract_chart_texts(page):
    charts = map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', page.read_text()))
    return {text.strip() for svg in charts for text in ElementTree.fromstring(svg).itertext()}


@pytest.fixture(scope="module")
def markup_run(tmp_path_factory):
    return record_markup_run(tmp_path_factory.mktemp("report") / "run.db")


@pytest.fixture
def run_file(markup_run, tmp_path):
    """A copy of `markup_run` that a test may modify."""
    return shutil.copy(markup_run, tmp_path / "run.db")


@pytest.fixture(scope="module")
def page(markup_run):
    return pirlink.write_report(markup_run)


@pytest.fixture(scope="module")
def comparison():
    settings = pirlink.Settings(source="paper", windows=24, rhythm=False)
    return pirlink.compare(settings, ["adaptive", "fixed-rate"], 2, ablate=True, jobs=1)


@pytest.fixture(scope="module")
def comparison_page(comparison, tmp_path_factory):
    path = tmp_path_factory.mktemp("comparison") / "page.html"
    pirlink.write_comparison(comparison, path)
    return path


@pytest.fixture(scope="module")
def open_in_browser(require_program):
    """Return a function that opens a page in Chromium and asserts that it is self-contained."""
    from playwright.sync_api import sync_playwright

    def open_page(path):
        tab, events = browser.new_page(offline=True, viewport={"width": 420, "height": 800}), []
        tab.on("request", lambda request: events.append(request.url))
        tab.on("console", lambda message: events.append(message.text))
        tab.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
        assert tab.evaluate("document.documentElement.scrollWidth") == 420
        return tab

    program = require_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield open_page


def test_report_is_private_and_omits_source_directory(page, markup_run):
    assert page == markup_run.with_name("run.html")
    assert page.stat().st_mode & 0o077 == 0
    assert "/home/me" not in page.read_text()


def test_browser_shows_metrics_with_origins_and_escapes_markup(open_in_browser, page, markup_run):
    tab = open_in_browser(page)
    with pirlink.Run(markup_run) as run:
        energy = f"{1000 * run.compute_summary().energy_j:.2f} mJ"
    cards = [" ".join(text.split()) for text in tab.locator(".metric-card").all_inner_texts()]
    assert f"Energy per window {energy} modelled" in cards
    assert "Waveforms delivered 83.3 % counted in emulation" in cards
    assert all(tab.locator("#metrics td.origin").all_inner_texts())
    assert tab.inner_text("h1") == "<b>x"
    assert tab.text_content(".notice") == tab.text_content("li .user-text") == MARKUP
    assert tab.locator("script").count() == 0
    assert "4 to 5" in tab.text_content("#link")


def test_charts_label_every_event(page):
    assert extract_chart_texts(page) >= {
        *("Reference", "Physiological information value (PIV)", "ECG lead off", "bad"),
        *("waveform missing", "gap", "lead off", "Energy per window (modelled)", "Probability"),
        *(f"ECG ({format_label(MARKUP)})", "<b>V", format_label(MARKUP, 21)),
    }


def test_deferred_reading_omits_rhythm(run_file):
    execute_sql(
        run_file, "UPDATE readings SET level = 'deferred', deferred = 1, rhythm = 'asystole'"
    )
    page = pirlink.write_report(run_file)
    assert "deferred" in extract_chart_texts(page)
    assert "asystole" not in f"{extract_chart_texts(page)} {page.read_text()}".lower()


def test_coarse_reading_counts_as_its_group_in_every_output(run_file, tmp_path):
    execute_sql(
        run_file,
        """UPDATE readings SET rhythm = 'af', rhythm_group = 'abnormal', deferred = 0,
            level = iif(window < 3, 'coarse', 'fine')""",
    )
    with pirlink.Run(run_file) as run, closing(sqlite3.connect(run_file)) as connection:
        assert count_rhythms(connection) == {"af": 7, "abnormal": 3}
        assert set(pirlink.beat_intervals(run).query("window < 3").rhythm) == {"abnormal"}
    text = pirlink.write_report(run_file).read_text()
    assert re.search(r"Atrial fibrillation\s+<small>7 windows", text)


@pytest.mark.parametrize("time_s", [0, 8, 12, 16])
def test_waveform_chart_draws_marker_on_window_boundary(run_file, time_s):
    with pirlink.Run(run_file) as run:
        run.add_marker("boundary", time_s)
        for axes in window_charts.plot_waveforms(run, 0, 2).axes:
            lines = axes.collections[-1]
            assert [segment[0, 0] for segment in lines.get_segments()] == [time_s]
            assert not lines.get_clip_on()


def test_elapsed_time_has_units(page):
    texts = [format_elapsed_time(time_s) for time_s in (0, 0.2, 59.97, 65, 7265.5)]
    assert texts == ["0s", "0.2s", "1m", "1m 5s", "2h 1m 5.5s"]
    assert extract_chart_texts(page) >= {"Elapsed time", "1m 10s"}


def test_report_of_single_vitals_only_window(tmp_path):
    settings = pirlink.Settings(windows=1, ecg="none", waveform="never", rhythm=False)
    pirlink.run(settings, tmp_path / "run.db")
    text = pirlink.write_report(tmp_path / "run.db").read_text()
    assert "The host received no waveform" in text
    assert "The rhythm was not classified" in text


def test_report_of_run_without_received_windows(run_file):
    with closing(sqlite3.connect(run_file)) as connection:
        connection.executescript(
            """DELETE FROM samples; DELETE FROM readings; DELETE FROM windows;
            INSERT INTO windows (window, start_s, energy_j, packets, packets_j, feedback_j,
                compute_j, idle_j) VALUES (0, 0, 0, 0, 0, 0, 0, 0);
            INSERT INTO windows (window, start_s) VALUES (1, 8)"""
        )
    assert "No window has a heart rate" in pirlink.write_report(run_file).read_text()


def test_invalid_paths_are_rejected_without_data_loss(run_file, tmp_path):
    (existing := tmp_path / "existing.html").write_text("original")
    for run, output_path, force, message in (
        (run_file, existing, False, "already exists"),
        (run_file, run_file, True, "is a run file"),
        (run_file, tmp_path, True, "is a directory"),
        (run_file, tmp_path / "no/page.html", False, "does not exist"),
        (existing, None, False, "not a run file"),
    ):
        with pytest.raises(PirlinkError, match=message):
            pirlink.write_report(run, output_path, force=force)
    assert existing.read_text() == "original"
    execute_sql(run_file, "DELETE FROM windows")
    with pytest.raises(PirlinkError, match="no finished window"):
        pirlink.write_report(run_file)


def test_binning_preserves_single_event_and_time_gap():
    start_times_s = 8.0 * np.arange(10800) + 3600 * (np.arange(10800) >= 5000)
    plotter = TimeSeriesPlotter(pd.DataFrame({"start_s": start_times_s}))
    _, (lane_axes, line_axes) = plotter.create_panels(1, 1)
    masks = pd.Series(np.arange(10800) == 7000), pd.Series(start_times_s >= 0)
    plotter.draw_lanes(lane_axes, "", [Lane("", "red", mask) for mask in masks])
    single_spans, full_spans = (
        [box[:2, 0] for box in patch.get_path().to_polygons()] for patch in lane_axes.patches
    )
    assert len(single_spans) == 1
    assert single_spans[0][0] <= start_times_s[7000] < single_spans[0][1]
    assert np.array_equal(full_spans, [[0, 40000], [43600, 90000]])
    plotter.draw_line(line_axes, plotter.windows.start_s, "", "red")
    assert np.isnan(line_axes.lines[0].get_ydata()).sum() == 1
    assert len(line_axes.lines[0].get_ydata()) <= 2 * MAX_BIN_COUNT + 3


def test_pareto_front_excludes_dominated_points():
    points = {"a": (1, 5), "b": (2, 2), "c": (2, 3), "d": (5, 1), "e": (6, 6), "f": (2, 2)}
    assert find_pareto_front(points) == ["a", "b", "f", "d"]


def test_browser_shows_comparison_results(open_in_browser, comparison, comparison_page):
    tab = open_in_browser(comparison_page)
    energy = comparison.policies["adaptive"]["energy_j"]
    cell = tab.locator("#results tbody tr").first.locator("td").nth(1)
    assert cell.inner_text() == f"{1000 * energy.mean:.2f} ±{1000 * energy.ci95:.2f}"
    assert cell.locator(".best").count() == 1
    assert tab.locator("#ablations tbody th").all_inner_texts() == list(
        comparison.ablations["adaptive"]
    )
    assert extract_chart_texts(comparison_page) >= {
        *("Accuracy against power", "Latency against energy", "Cumulative mean reward"),
        *comparison.regimes["adaptive"],
    }


def test_compare_checks_report_path_before_trials(tmp_path):
    (page := tmp_path / "page.html").write_text("original")
    command = ["compare", "--seeds=1", "--policies=linucb", "--jobs=1", f"--report={page}"]
    assert "already exists" in str(CliRunner().invoke(cli, [*command, "missing.edf"]).exception)
    CliRunner().invoke(cli, [*command, "--windows=2", "--force"], catch_exceptions=False)
    assert "from one seed" in page.read_text()

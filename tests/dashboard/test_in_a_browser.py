"""The pages in headless Chromium, which must be on the PATH: `make test-browser` runs these."""

import shutil

import pytest

from phalanx.testing import make_node, make_pod
from tests.dashboard.made_up import made_up_cluster
from tests.dashboard.support import (
    CLOSING,
    MARKUP,
    cluster_of_markup,
    dashboard,
    report,
    saved,
    small_cluster,
)

pytestmark = pytest.mark.browser
SECOND = ["--against", "examples/configs/bin-packing.yaml"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may be loaded from elsewhere."""
    page, errors, loaded = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: loaded.append(request.url))
    yield page
    home = page.url
    page.close()
    assert errors == []
    assert [each for each in loaded if not each.startswith(home)] == []


def open_report(page, folder, objects, *args):
    page.goto(report(folder, objects, *args).as_uri())


def texts(page, selector):
    page.wait_for_selector(selector, state="attached")
    return page.locator(selector).all_text_contents()


def hover_text(page, selector):
    page.locator(selector).first.hover(force=True)
    return texts(page, ".hovertext")[0]


def test_the_dashboard_groups_nodes_by_a_label_and_explains_a_gang(page, tmp_path):
    with dashboard("--from", saved(tmp_path, small_cluster())) as url:
        page.goto(url)
        page.select_option("#label", "rack")
        assert texts(page, ".group h3 span") == ["(no such label)", "0%", "1", "75%", "2", "0%"]
        heats = page.eval_on_selector_all(".cells i", "cells => cells.map(cell => cell.className)")
        assert heats == ["closed", "heat-3", "heat-3", "idle"]
        assert hover_text(page, "#blocks .point") == "2 nodes with 2 free"
        assert texts(page, ".terms span") == ["12 nvidia.com/gpu", "min 10, max 20"]
        page.get_by_role("button", name="pg/default/train").click()
        page.wait_for_selector("#explanation table")
        assert "Members: 2 needed, 0 started, 2 waiting." in texts(page, "#explanation p")


def test_a_little_is_not_rounded_to_none_nor_nearly_all_to_all(page, tmp_path):
    cluster = [make_node("a", cpu=8, gpus=1000), make_pod("p", cpu="10m", gpus=999, node="a")]
    with dashboard("--from", saved(tmp_path, cluster)) as url:
        page.goto(url)
        assert texts(page, "#tiles b")[1:3] == ["99%", "1%"]
        assert texts(page, "#tiles span")[1:3] == ["999 of 1,000", "10m of 8"]


def test_the_dashboard_shows_markup_as_text(page, tmp_path):
    with dashboard("--from", saved(tmp_path, cluster_of_markup())) as url:
        page.goto(url)
        page.select_option("#label", MARKUP)
        assert texts(page, ".group h3 span")[0] == CLOSING
        page.hover(".cells i")
        assert texts(page, "#tip b") == texts(page, ".quota h3") == [MARKUP]
        page.get_by_role("button", name=MARKUP).click()
        page.wait_for_selector("#explanation table")
        assert MARKUP in texts(page, "#explanation td")
        assert page.locator("img, a").count() == 0


def test_a_live_page_says_when_it_is_out_of_date_and_keeps_the_users_choice(page, tmp_path):
    def as_if_live(route):
        state = route.fetch().json() | {"refreshIn": 0, "problem": problem}
        route.fulfill(json=state)

    with dashboard("--from", saved(tmp_path, small_cluster())) as url:
        problem = ""
        page.route(f"{url}state", as_if_live)
        page.goto(url)
        page.select_option("#label", "rack")
        problem = "the server is down"
        assert page.wait_for_selector("#problem").text_content().endswith(problem)
        assert len(texts(page, ".group")) == 3
        page.unroute_all(behavior="wait")


def test_the_page_draws_the_nodes_and_shows_that_it_works_until_the_queue_is_known(page, tmp_path):
    with dashboard("--from", saved(tmp_path, small_cluster())) as url:
        held = []
        page.route(f"{url}state", lambda route: held.append(route))
        page.goto(url)
        assert texts(page, "#waiting .working") == ["Trying the queue"]
        assert page.locator(".cells i").count() == 4
        while not held:
            page.wait_for_timeout(10)
        held[0].continue_()
        assert texts(page, "#waiting button") == ["pg/default/train"]
        assert page.locator(".working").count() == 0


def test_five_thousand_nodes_are_all_drawn_even_in_as_many_groups(page, tmp_path):
    with dashboard("--from", saved(tmp_path, made_up_cluster(5000))) as url:
        page.goto(url)
        assert len(texts(page, ".group")) == 6
        page.select_option("#label", "kubernetes.io/hostname")
        assert page.locator(".group").count() == page.locator(".cells i").count() == 5000


def test_the_report_draws_both_configurations_and_filters_jobs(page, tmp_path):
    open_report(page, tmp_path, small_cluster(), "--replay", *SECOND)
    assert (
        texts(page, "#use .legendtext")
        == texts(page, "#queue .legendtext")
        == ["default", "bin-packing.yaml"]
    )
    assert texts(page, "#jobs .ytick") == ["pg/default/train", "team/short", "team/long"]
    page.fill("#filter", "train")
    assert page.locator("#jobs .point").count() == 4
    assert hover_text(page, "#jobs .point") == "pg/default/train, 2 pods: waiting from 0:00:00 for 1:00:00"


def test_a_long_line_is_thinned_without_losing_a_peak_or_a_dip(page, tmp_path):
    open_report(page, tmp_path, small_cluster(), "--replay")
    values = [5] * 10_000
    values[1234], values[4321] = 9, 1
    line = page.evaluate("values => steps([...values.keys()], values)", values)
    assert len(line["y"]) <= 3001
    assert [each for each in line["y"] if each != 5] == [9, 1]
    assert line["x"] == sorted(line["x"])


def test_the_report_shows_markup_as_text_in_charts_too(page, tmp_path):
    open_report(page, tmp_path, cluster_of_markup(), "--replay")
    assert texts(page, "#jobs .ytick")[0].startswith("pg/default/<b>&amp;")
    assert hover_text(page, "#jobs .point").startswith(f"pg/default/{MARKUP}, 2 pods")
    assert any(CLOSING in each for each in texts(page, "#unplaced td"))
    assert page.locator("img, a").count() == 0


def test_a_report_without_a_replay_compares_utilisation(page, tmp_path):
    open_report(page, tmp_path, cluster_of_markup(), *SECOND)
    assert texts(page, "#usage .xtick") == ["nvidia.com/gpu", "cpu", "memory", f"x.io/{MARKUP}"]
    assert not page.is_visible("#jobs")


def test_an_empty_cluster_is_drawn(page, tmp_path):
    with dashboard("--from", saved(tmp_path, [])) as url:
        page.goto(url)
        assert texts(page, "#nodes p, #waiting p") == ["There are no nodes.", "Nothing waits."]


def test_the_report_of_an_empty_cluster_is_drawn(page, tmp_path):
    open_report(page, tmp_path, [], "--replay")
    assert texts(page, "#shown") == ["0"]

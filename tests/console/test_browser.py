"""The console in Chromium, with events from a real daemon."""

import csv
import re
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from agent.cli import main
from agent.console import legs
from agent.demo.phone import call_by_audiosocket
from tests.console.events import PASSWORD, impersonation, leg, store, voiceprint
from tests.console.process import configured, serving
from tests.rig import PATIENCE_S, program, speech, wait_for
from tests.rig.daemon import daemon

SETTINGS = {"link_voices": True}
PAGES = ("/", "/calls", "/calls/1", "/trends", "/threshold", "/threshold?try=0.97", "/login")
MARKUP = "<img src=x onerror=alert(1)>\"'</a></svg>{{7*7}}" + "W" * 100


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser, console, tmp_path):
    """At the login page of a running console. The browser must find nothing to refuse on any page."""
    extra = 'link_voices = true\nrecording_url = "https://pbx.example.com/{call_id}.wav"'
    with (
        serving("--config", configured(tmp_path, extra)) as process,
        browser.new_context(base_url=process.url) as tab,
    ):
        page, complaints = tab.new_page(), []
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(process.url) or complaints.append(sent.url))
        page.goto("/")
        yield page
        assert complaints == []


def log_in(page):
    expect(page.get_by_label("Name")).to_be_focused()
    for text, key in (("reviewer", "Tab"), (PASSWORD, "Enter")):
        page.keyboard.type(text)
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="To review")).to_be_visible()


def tab_to(page, target):
    """Each stop on the way must show that it has the focus."""
    expect(target).to_be_visible()
    page.wait_for_load_state()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("target => target == document.activeElement"):
            assert target.evaluate("target => getComputedStyle(target).outlineStyle") == "solid"
            return
    pytest.fail(f"the keyboard does not reach {target}")


def follow(page, role, name):
    tab_to(page, page.get_by_role(role, name=name).first)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_real_daemons_alert_is_reviewed_by_keyboard_alone(page, console, tmp_path, capsys):
    log_in(page)
    expect(page.get_by_text("No calls have arrived yet")).to_be_visible()
    assert main(["console", "webhook", "--config", str(tmp_path / "console.toml")]) == 0
    extra = capsys.readouterr().out + '[events]\nnode = "gw7"\n[decision]\nreport_voiceprints = true'
    calls = {str(uuid.uuid4()): name for name in ("synthetic", "genuine", "synthetic")}
    with daemon("audiosocket", extra=extra) as gateway:
        for call_id, name in calls.items():
            call_by_audiosocket(gateway.addresses["audiosocket"], call_id, speech(name), speed=20)
        wait_for(
            lambda: console.database.value("SELECT count(*) FROM events WHERE body LIKE '%\"leg_end\"%'") == 3
        )

    page.reload()
    expect(page.get_by_text("2 alerts are waiting")).to_be_visible()
    follow(page, "link", "Unknown number")
    expect(page.get_by_role("heading", level=1)).to_contain_text("A synthetic voice was heard")
    expect(page.locator(".timeline rect.high").first).to_be_visible()
    expect(page.get_by_role("heading", name="This voice was also heard on other calls")).to_be_visible()
    recording = page.get_by_role("link", name="Open the recording").get_attribute("href")
    assert calls[re.fullmatch(r"https://pbx.example.com/(.*)\.wav", recording)[1]] == "synthetic"

    tab_to(page, page.get_by_label("Fraud"))
    page.keyboard.press("Space")
    tab_to(page, page.get_by_label("Note"))
    page.keyboard.type("Asked for a transfer")
    follow(page, "button", "Save and go to next")
    tab_to(page, page.get_by_label("Fraud"))
    page.keyboard.press("ArrowDown")
    follow(page, "button", "Save and go to next")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    follow(page, "link", "Calls")
    expect(page.locator("tbody tr")).to_have_count(3)
    tab_to(page, page.get_by_label("Verdict"))
    page.keyboard.type("Syn")
    follow(page, "button", "Search")
    tab_to(page, page.get_by_role("link", name="Export as CSV"))
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert {(row["mark"], row["note"]) for row in rows} == {
        ("fraud", "Asked for a transfer"),
        ("harmless", ""),
    }

    follow(page, "link", "Trends")
    expect(page.get_by_role("row", name="gw7")).to_contain_text("Running")
    follow(page, "link", "Threshold")
    expect(page.get_by_role("row", name="In use")).to_be_visible()
    follow(page, "button", "Log out")
    page.goto("/calls")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_callers_text_stays_text_and_every_page_fits_a_phone(page, console):
    texts = dict.fromkeys(("caller", "callee", "call_id", "node", "peer", "codec", "sounds_like"), MARKUP)
    named = {"voices": [{"voice": 1, "speech_s": 5, "sounds_like": MARKUP}], **voiceprint(1)}
    first, second = leg(1, end=named, **texts), leg(2, end=named, ago_s=9000, **texts)
    store(
        console,
        first,
        second,
        [impersonation(first, person=MARKUP)],
        leg(3, "deferred", detail=MARKUP, **texts),
    )
    legs.mark(console.database, 1, "fraud", MARKUP, "reviewer")
    log_in(page)
    page.set_viewport_size({"width": 340, "height": 700})
    for path in (*PAGES, "/calls/3"):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.locator("main img").count() == 0, path
        assert (MARKUP in page.inner_text("main")) == (not path.startswith(("/threshold", "/login"))), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
        fields = page.locator("input:visible, select, textarea")
        assert fields.evaluate_all("fields => fields.every(field => field.labels.length)"), path

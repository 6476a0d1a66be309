"""Through the real Apprise, to a chat server and a mail server on loopback."""

import email
import email.policy
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agent.actions.notify import IMPERSONATIONS, message, notifiers
from agent.demo.ports import free_port
from agent.errors import InputError
from agent.events.destination import Record, Refused
from agent.settings import NotifySettings
from agent.settings.outputs import MOST_URLS
from tests.events.examples import example

pytest.importorskip("apprise", reason="needs the notify extra")

ABOUT = {
    "id": "1",
    "time": "2027-01-02T09:15:04.120Z",
    "node": "gw1.example.com",
    "p_spoof": 0.9987,
    "call_id": "1798902496.0",
    "caller": "+15145550123",
    "callee": "100",
}
ALERT = ABOUT | {"event": "commit", "verdict": "spoof"}
BODY = """The voice is probably synthetic. Ringtrue can be wrong, so ask for another proof of identity.

Time: 2027-01-02 09:15:04 UTC
From: +15145550123
To: 100
Call ID: 1798902496.0
Gateway: gw1.example.com
Score (p_spoof): 0.999"""


@pytest.fixture
def chat():
    """It takes what Mattermost's incoming webhook takes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.url = (
            [],
            200,
            f"mmost://127.0.0.1:{server.server_port}/s3cr3tt0ken",
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def notifier(url):
    (only,) = notifiers(NotifySettings((url,)))
    return only


def test_an_alert_reaches_the_chat(chat):
    notifier(chat.url).send(Record.of(example(ALERT)))
    assert chat.posts[0]["text"].splitlines() == [
        "Ringtrue: possible fake voice on a call",
        *BODY.splitlines(),
    ]


def test_an_alert_is_mailed_as_plain_text():
    controller = pytest.importorskip("aiosmtpd.controller")
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = controller.Controller(Handler(), "127.0.0.1", port := free_port(), ready_timeout=60)
    server.start()
    try:
        url = f"mailto://127.0.0.1:{port}?from=ringtrue@example.com&to=fraud@example.com&format=text"
        notifier(url).send(Record.of(example(ALERT)))
    finally:
        server.stop()
    assert (mails[0]["To"], mails[0]["Subject"]) == ("fraud@example.com", message(example(ALERT))[0])
    assert mails[0].get_content().splitlines() == BODY.splitlines()


def test_a_failure_names_its_cause_and_does_not_give_the_token_away(chat, caplog):
    chat.status = 503
    with pytest.raises(Refused, match=r"Mattermost.*503") as failure:
        notifier(chat.url).send(Record.of(example(ALERT)))
    assert "s3cr3t" not in str(failure.value) + caplog.text


def test_each_url_has_a_queue_of_its_own_and_takes_only_alerts(chat):
    first, second = notifiers(NotifySettings((chat.url, f" {chat.url}", chat.url + "2")))
    assert (first.name, second.name) == ("notify", "notify-2")
    others = (
        {"event": "impersonation"},
        {"event": "commit", "verdict": "bonafide"},
        {"event": "leg_end", "verdict": "spoof"},
    )
    assert [first.wants(example(ABOUT | fields)) for fields in (ALERT, *others)] == [True, True, False, False]


def test_check_sends_a_test_message(chat):
    assert "Mattermost" in notifier(chat.url).try_out(None)
    assert "test message" in chat.posts[0]["text"]


@pytest.mark.parametrize("reason", IMPERSONATIONS)
def test_an_impersonation_names_the_person(reason):
    fields = {"event": "impersonation", "reason": reason, "sounds_like": "Dr. Zoë O'Neil", "p_spoof": None}
    assert all("Dr. Zoë O'Neil" in part for part in message(example(ABOUT | fields)))


@pytest.mark.parametrize(
    ("caller", "shown"),
    [
        ("<!channel>", "??channel?"),
        ("@everyone", "(at)everyone"),
        ("[x](http://a.example)", "?x??http???a(.)example?"),
        ("1\r\nTo: 2", "1??To??2"),
        ("*****0123", "*****0123"),
    ],
)
def test_a_callers_text_stays_text(caller, shown):
    assert message(example(ALERT | {"caller": caller}))[1] == BODY.replace("+15145550123", shown)


@pytest.mark.parametrize("url", ["", "fraud@example.com", "nosuch://user:s3cr3t@127.0.0.1"])
def test_a_bad_url_is_named_by_its_place_and_not_quoted(url, caplog):
    with pytest.raises(InputError, match=r"^URL 1 of notify.urls is not one that Apprise can use$"):
        notifier(url)
    assert "s3cr3t" not in caplog.text


@pytest.mark.parametrize("count", [0, MOST_URLS + 1])
def test_the_number_of_urls_is_limited(count):
    with pytest.raises(ValueError, match="urls must hold"):
        NotifySettings(("json://127.0.0.1",) * count)


def test_a_missing_apprise_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(InputError, match="`notify` extra"):
        notifier("json://127.0.0.1")

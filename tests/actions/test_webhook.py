import json
import re
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agent.actions.webhook import Webhook
from agent.events.publisher import Publisher
from agent.settings import WebhookSettings
from tests.events.examples import example
from tests.rig import wait_for

SECRET = "0123456789abcdef"
ALARM = {"event": "commit", "verdict": "spoof", "caller": "a\r\nX-Forged: 1"}
TWO = [ALARM | {"call_id": "1"}, ALARM | {"call_id": "2"}]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, self.headers, body))
        if callable(status := self.server.statuses.pop(0)):
            status = status(self)
        if status:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()


@pytest.fixture
def post(monkeypatch):
    """Publishes events, and gives the requests that came once these statuses have been used up."""
    monkeypatch.setattr("agent.events.outbox.FIRST_BACKOFF_S", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def posted(published, statuses, **more):
            server.posts, server.statuses = [], statuses
            settings = WebhookSettings(f"http://127.0.0.1:{server.server_port}/hook?a=1", SECRET, **more)
            with closing(Publisher([Webhook(settings)])) as publisher:
                for event in published:
                    publisher.publish(example(event))
                wait_for(lambda: not server.statuses)
            return server.posts

        yield posted
        server.shutdown()


def order(posts):
    return "".join(json.loads(body)["call_id"] for *_, body in posts)


def test_the_documented_check_accepts_only_what_was_sent(post):
    page = (Path(__file__).parents[2] / "docs/actions.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], documented := {})
    ((path, headers, body),) = post([{"event": "leg_end"}, ALARM], [204])
    assert (path, json.loads(body)["caller"], headers["X-Forged"]) == ("/hook?a=1", ALARM["caller"], None)
    assert documented["genuine"](SECRET, headers, body)
    assert not documented["genuine"](SECRET, headers, body.replace(b"spoof", b"other"))
    assert not documented["genuine"](SECRET[::-1], headers, body)


@pytest.mark.parametrize("status", [503, 429, 400, 401, 404, 307, None])
def test_an_alert_is_kept_in_its_place_until_it_is_delivered(post, status):
    posts = post(TWO, [status, status, 200, 200])
    assert (order(posts), {path for path, *_ in posts}) == ("1112", {"/hook?a=1"})


def test_an_alert_that_is_always_refused_holds_up_no_other(post):
    assert order(post(TWO, [403, 403, 403, 200])) == "1112"


def test_a_step_of_the_clock_discards_nothing(post, monkeypatch):
    def step(request):
        monkeypatch.setattr("time.time", lambda: 4e9)
        return 503

    posts = post(TWO, [step, 200, 200])
    assert (order(posts), posts[-1][1]["Ringtrue-Timestamp"]) == ("112", "4000000000")


def test_an_answer_that_drips_is_cut_off(post, monkeypatch, caplog):
    def drip(request):
        with suppress(OSError):
            for byte in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 6000:
                request.wfile.write(bytes([byte]))
                time.sleep(0.02)

    monkeypatch.setattr("agent.actions.webhook.TIMEOUT_S", 1.0)
    assert order(post(TWO[:1], [drip, 200])) == "11"
    assert "no answer within 1 s" in caplog.text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, ["impersonation"]), ({"events": ("all",)}, ["heartbeat", "leg_end", "impersonation"])],
)
def test_which_events_are_posted(post, settings, expected):
    events = [{"event": kind} for kind in ("heartbeat", "call_refused", "leg_end", "impersonation")]
    posts = post(events, [204] * len(expected), **settings)
    assert [json.loads(body)["event"] for *_, body in posts] == expected

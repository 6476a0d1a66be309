import json
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from agent.actions.webhook import Webhook, WebhookSettings
from agent.events.publisher import Publisher
from tests.rig import wait_for

SECRET = "0123456789abcdef"
ALARM = {"event": "commit", "verdict": "spoof", "caller": "a\r\nX-Forged: 1"}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(self.server.statuses.pop(0))
        self.send_header("Location", "/elsewhere")
        self.end_headers()


@pytest.fixture
def post():
    """Publishes events, and gives the requests that came once these statuses have been used up."""
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def posted(events, statuses):
            server.posts, server.statuses = [], statuses
            settings = WebhookSettings(f"http://127.0.0.1:{server.server_port}/hook?a=1", SECRET)
            with closing(Publisher([Webhook(settings)])) as publisher:
                for event in events:
                    publisher.publish(event)
                wait_for(lambda: not server.statuses)
            return server.posts

        yield posted
        server.shutdown()


def test_the_documented_check_accepts_only_what_was_sent(post):
    page = (Path(__file__).parents[2] / "docs/actions.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], example := {})
    ((path, headers, body),) = post([{"event": "leg_end"}, ALARM], [204])
    assert (path, json.loads(body)["caller"], headers["X-Forged"]) == ("/hook?a=1", ALARM["caller"], None)
    assert example["genuine"](SECRET, headers, body)
    assert not example["genuine"](SECRET, headers, body.replace(b"spoof", b"other"))
    assert not example["genuine"](SECRET[::-1], headers, body)


@pytest.mark.parametrize(("status", "order"), [(503, "112"), (429, "112"), (400, "12"), (307, "12")])
def test_only_a_failure_that_may_pass_is_retried(post, status, order):
    posts = post([ALARM | {"call_id": "1"}, ALARM | {"call_id": "2"}], [status] + [200] * (len(order) - 1))
    assert "".join(json.loads(body)["call_id"] for *_, body in posts) == order
    assert {path for path, *_ in posts} == {"/hook?a=1"}

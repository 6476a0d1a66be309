"""`ringtrue console` as a process, and a client for it."""

import re
import subprocess
from contextlib import contextmanager
from http.cookiejar import CookieJar
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from agent.demo.ports import free_port
from tests.console.events import PASSWORD, SECRET, signed
from tests.rig.daemon import RINGTRUE


def configured(folder, extra=""):
    """Its database is the `console` fixture's."""
    path = folder / "console.toml"
    path.write_text(
        f'listen = "127.0.0.1:{free_port()}"\ndatabase = "console.sqlite3"\nsecrets = ["{SECRET}"]\n{extra}'
    )
    return path


@contextmanager
def serving(*words):
    """The process gains `url`, and `printed` with all that it said up to that."""
    with subprocess.Popen([RINGTRUE, "console", *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            process.printed = ""
            while not (url := re.search(r"http://\S+(?=/\n)", process.printed)):
                line = process.stdout.readline()
                assert line, "the console did not start"
                process.printed += line
            process.url = url[0]
            yield process
        finally:
            process.terminate()


class Client:
    def __init__(self, url):
        self._url, self._opener = url, build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))

    def get(self, path, body=None, headers=()):
        with self._opener.open(Request(self._url + path, body, dict(headers)), timeout=60) as answer:
            return answer.read().decode()

    def send(self, event):
        self.get("/events", *signed(event))

    def submit(self, path, **fields):
        token = re.search(r'name="csrf_token" value="(.*?)"', self.get("/login"))[1]
        return self.get(path, urlencode({"csrf_token": token, **fields}).encode())

    def log_in(self, name="reviewer", password=PASSWORD):
        return self.submit("/login", name=name, password=password)

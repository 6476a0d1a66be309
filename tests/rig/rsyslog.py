import json
import subprocess
from pathlib import Path

import pytest

from agent.demo.ports import free_port
from tests.rig import program, wait_for

CONFIGURATION = """
global(workDirectory="{folder}")
module(load="imudp")
module(load="imtcp")
module(load="imuxsock" SysSock.Use="off")
module(load="mmjsonparse")
input(type="imudp" address="127.0.0.1" port="{port}")
input(type="imtcp" address="127.0.0.1" port="{port}")
input(type="imuxsock" Socket="{folder}/log" UseSpecialParser="off" ParseHostname="on")
template(name="fields" type="string"
    string="%protocol-version% %app-name% %pri-text% %msgid% %parsesuccess% %$!%\\n")
action(type="mmjsonparse" cookie="")
action(type="omfile" file="{folder}/received" template="fields")
"""


class Rsyslog:
    """A real rsyslog on sockets of its own. What it gives back has been through its parsers."""

    def __init__(self, folder):
        self.folder = folder
        port = free_port()
        self.urls = {
            "udp": f"udp://127.0.0.1:{port}",
            "tcp": f"tcp://127.0.0.1:{port}",
            "tls": f"tls://127.0.0.1:{port}",
            "unix": f"unix://{folder}/log",
        }
        (folder / "rsyslog.conf").write_text(CONFIGURATION.format(folder=folder, port=port))
        (folder / "received").touch()

    def secure(self):
        """Have the TCP port speak TLS, and ask for a certificate. Returns the one file that both ends use."""
        if not any(Path("/usr/lib").glob("*/rsyslog/lmnsd_gtls.so")):
            pytest.skip("needs rsyslog-gnutls")
        pem, configuration = self.folder / "both.pem", self.folder / "rsyslog.conf"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([program("openssl"), *request.split(), "-keyout", pem, "-out", pem], check=True)
        files = "".join(f'defaultNetstreamDriver{role}File="{pem}" ' for role in ("CA", "Cert", "Key"))
        driver = 'StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="x509/certvalid"'
        text = configuration.read_text().replace("global(", f"global({files}")
        configuration.write_text(text.replace('load="imtcp"', f'load="imtcp" {driver}'))
        return pem

    def __enter__(self):
        (pid := self.folder / "pid").unlink(missing_ok=True)
        self.process = subprocess.Popen(
            [program("rsyslogd"), "-n", "-f", self.folder / "rsyslog.conf", "-i", pid]
        )
        wait_for(lambda: pid.exists() and (self.folder / "log").exists())
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def events(self, **fields):
        found = []
        for line in (self.folder / "received").read_text().split("\n")[:-1]:
            version, app, priority, kind, parsed, message = line.split(" ", 5)
            if not app.startswith("rsyslogd"):
                event = json.loads(message) | {"priority": priority}
                assert (version, app, kind, parsed) == ("1", "ringtrue", event["event"], "OK")
                found.append(event)
        return [event for event in found if fields.items() <= event.items()]

    def first(self, **fields):
        return wait_for(lambda: self.events(**fields))[0]

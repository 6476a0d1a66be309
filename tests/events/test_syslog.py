import json
import os
import re
import signal
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from agent.demo.ports import free_port
from agent.events.destination import Record
from agent.events.publisher import Publisher
from agent.events.record import stamp
from agent.events.syslog import Syslog
from agent.events.tls import client_context
from agent.settings import SyslogSettings
from tests.events.collector import ALERT
from tests.events.examples import example, numbered, numbers
from tests.rig import namespaces, peer, program, wait_for
from tests.rig.rsyslog import Rsyslog

HOSTILE = 'Zoë "\n<13>1 2026-01-01T00:00:00Z forged\r\x00'


@pytest.fixture
def rsyslog():
    with tempfile.TemporaryDirectory() as folder:  # Short enough for a socket's path.
        yield Rsyslog(Path(folder))


def publishing(rsyslog, transport, **settings):
    if transport == "tls":
        settings = dict.fromkeys(("ca", "certificate", "key"), rsyslog.secure()) | settings
    return closing(Publisher([Syslog(SyslogSettings(**{"url": rsyslog.urls[transport]} | settings), "gw")]))


@pytest.mark.parametrize(
    ("transport", "settings"),
    [("udp", {}), ("tcp", {}), ("tcp", {"framing": "newline"}), ("tls", {}), ("unix", {})],
)
def test_rsyslog_parses_each_event_whole(rsyslog, transport, settings):
    with publishing(rsyslog, transport, facility="local3", **settings) as publisher, rsyslog:
        publisher.publish(
            example({"event": "commit", "verdict": "spoof", "caller": HOSTILE, "p_spoof": 0.995})
        )
        publisher.publish(example({"event": "commit", "verdict": "bonafide"}))
        routine, alarm = rsyslog.first(verdict="bonafide"), rsyslog.first(verdict="spoof")
    assert (alarm["priority"], routine["priority"]) == ("local3.warning", "local3.info")
    assert alarm["caller"] == HOSTILE.removesuffix("\x00")  # rsyslog's own JSON strings end at a NUL.
    assert (alarm["p_spoof"], alarm["schema"]) == (0.995, 1)
    assert len(rsyslog.events()) == 2


@pytest.mark.parametrize("transport", ["udp", "tcp", "tls", "unix"])
def test_events_wait_in_order_for_a_restarted_collector(rsyslog, transport, caplog):
    with publishing(rsyslog, transport) as publisher:
        with rsyslog:
            publisher.publish(numbered({"event": "leg_end"}, 0))
            rsyslog.first(call_id="#0")
        for number in (1, 2, 3):
            publisher.publish(numbered({"event": "leg_end"}, number))
        wait_for(lambda: "they will wait" in caplog.text)
        with rsyslog:
            rsyslog.first(call_id="#3")
    assert numbers({event["id"]: event for event in rsyslog.events(event="leg_end")}.values()) == [0, 1, 2, 3]


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_a_clean_stop_leaves_nothing_to_resend(rsyslog, transport, caplog):
    closer = publishing(rsyslog, transport)
    with rsyslog, closer as publisher:
        publisher.publish(example({"event": "leg_end"}))
        rsyslog.first()
    assert not caplog.text


@pytest.mark.parametrize("mistake", ["signer", "name"])
def test_nothing_goes_to_a_collector_whose_certificate_is_wrong(rsyslog, mistake, caplog):
    wrong = (
        {"ca": None}
        if mistake == "signer"
        else {"url": rsyslog.urls["tls"].replace("127.0.0.1", "localhost")}
    )
    closer = publishing(rsyslog, "tls", **wrong)
    with rsyslog, closer as publisher:
        publisher.publish(example({"event": "leg_end"}))
    assert "certificate verify failed" in caplog.text
    assert not rsyslog.events()


def test_rsyslog_receives_cef_as_one_record(rsyslog):
    with rsyslog, publishing(rsyslog, "tcp", format="cef") as publisher:
        publisher.publish(example({"event": "commit", "verdict": "spoof", "caller": HOSTILE}))
    (line,) = [line for line in (rsyslog.folder / "received").read_text().splitlines() if "forged" in line]
    assert line.startswith("1 ringtrue daemon.warning commit ")
    assert "|commit spoof|8|" in line and "suser=Zoë " in line


def test_an_alert_that_a_hung_collector_never_read_arrives_after_it_is_killed(rsyslog):
    collector = Syslog(SyslogSettings(rsyslog.urls["tcp"]), "gw")
    collector.resend_s = 0.01
    with closing(Publisher([collector])) as publisher:
        with rsyslog:
            publisher.publish(example({"event": "ready"}))
            rsyslog.first()
            rsyslog.process.send_signal(signal.SIGSTOP)
            os.waitpid(rsyslog.process.pid, os.WUNTRACED)
            publisher.publish(example(ALERT))
            wait_for(lambda: not publisher.outboxes[0].waiting)
            wait_for(lambda: not publisher.outboxes[0]._unconfirmed)
            rsyslog.process.kill()
        with rsyslog:
            assert rsyslog.first(verdict="spoof")


@contextmanager
def syslog_ng(folder, source):
    """Gives its URL, and the file that has each record's severity and message."""
    port, daemon = free_port(), peer("usr/sbin/syslog-ng")
    libraries = peer("usr/lib/syslog-ng")
    (modules,) = [path for path in libraries.iterdir() if path.is_dir()]
    (folder / "conf").write_text(
        f"""@version: {modules.name}
        log {{
            source {{ {source} ip("127.0.0.1") port({port})); }};
            destination {{ file("{folder}/received" template("$LEVEL $MSG\\n")); }};
        }};"""
    )
    files = {"cfgfile": "conf", "persist-file": "persist", "pidfile": "pid", "control": "ctl"}
    options = [f"--{name}={folder / file}" for name, file in files.items()]
    (folder / "received").touch()
    command = [daemon, "--foreground", "--no-caps", f"--module-path={modules}", *options]
    with subprocess.Popen(command, env={"LD_LIBRARY_PATH": str(libraries)}) as process:
        try:
            yield f"tcp://127.0.0.1:{port}", folder / "received"
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("source", "settings", "start"),
    [
        ("syslog(", {}, "warning {"),
        ("network(flags(syslog-protocol)", {"framing": "newline"}, "warning {"),
        ("network(", {}, ""),
    ],
)
def test_syslog_ng_logs_each_alert_whole(rsyslog, source, settings, start):
    with (
        syslog_ng(rsyslog.folder, source) as (url, received),
        closing(Publisher([Syslog(SyslogSettings(url, **settings), "gw")])) as publisher,
    ):
        for _ in range(3):
            publisher.publish(example(ALERT | {"caller": HOSTILE}))
        wait_for(lambda: received.read_text().count("}\n") >= 3)
        lines = [line for line in received.read_text().splitlines() if "spoof" in line]
    assert [json.loads(line[line.index("{") :])["caller"] for line in lines] == [HOSTILE] * 3
    assert all(line.startswith(start) for line in lines)


def test_a_burst_to_dev_log_is_whole_in_a_stock_journald_and_in_the_rsyslog_behind_it(tmp_path):
    program("journalctl"), program("rsyslogd")
    script = Path(__file__).with_name("journal.sh")
    subprocess.run(
        [*namespaces(), "bash", script, sys.executable],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(script.parents[2])},
        check=True,
        timeout=120,
    )
    journal = [json.loads(line) for line in (tmp_path / "journal").read_text().splitlines()]
    assert {(entry["SYSLOG_IDENTIFIER"], entry["PRIORITY"]) for entry in journal} == {("ringtrue", "4")}
    for messages in (
        [entry["MESSAGE"] for entry in journal],
        (tmp_path / "rsyslog").read_text().splitlines(),
    ):
        assert numbers(map(json.loads, messages)) == list(range(600))


def test_datagrams_stay_under_journalds_rate_limit(rsyslog, monkeypatch):
    clock = mock.Mock(monotonic=lambda: now[0], sleep=lambda seconds: now.__setitem__(0, now[0] + seconds))
    now, collector = [1000.0], Syslog(SyslogSettings(rsyslog.urls["unix"]), "gw")
    monkeypatch.setattr("agent.events.syslog.time", clock)
    monkeypatch.setattr(collector, "_connection", mock.MagicMock())
    record, took_s = Record.of(example(stamp(ALERT | {"id": "1"}))), {}
    for count in range(1, 10_001):
        collector.send(record)
        took_s[count] = now[0] - 1000
    assert took_s[100] == 0 and took_s[10_000] > 30


@pytest.mark.parametrize("documented", [True, False])
def test_a_private_ca_works_under_the_strict_rules_of_python_3_13(tmp_path, monkeypatch, documented):
    """The documented one passes those rules. One from a plain `openssl req -x509` is excused from them."""
    program("openssl")
    page = (Path(__file__).parents[2] / "docs/delivery.md").read_text()
    recipe = re.search(r"```sh\n(openssl.*?)```", page, re.S)[1].replace("rsa:3072", "ed25519")
    recipe = recipe if documented else re.sub(r'-addext "keyUsage\S+', "", recipe)
    subprocess.run(["sh", "-ec", recipe], cwd=tmp_path, check=True, capture_output=True)
    strict = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    trusting = strict if documented else client_context("syslog", tmp_path / "ca.pem")
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "collector.pem", tmp_path / "collector.key")
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(back, there, server_hostname="logs.example.com")
    for end in (client, serving.wrap_bio(there, back, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    client.do_handshake()

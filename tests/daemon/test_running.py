"""What an admin relies on between the start and the stop: reloads, restarts, the watchdog and metrics."""

import json
import re
import signal
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agent.daemon.service import serve
from agent.decide import voiceprints
from agent.demo.phone import call_by_audiosocket
from agent.demo.ports import free_port
from agent.ingest import audiosocket
from agent.ingest.audiosocket import AudioSocketSession
from agent.leg import Leg
from agent.settings import AudioSocketSettings, Config, MetricsSettings, SyslogSettings
from scripts.load.journal import Journal
from tests.rig import speech, wait_for
from tests.rig.daemon import Daemon, daemon, get
from tests.rig.rsyslog import Rsyslog


@contextmanager
def open_call(address):
    """Gives its id once the daemon has the leg, and a function that speaks into it."""
    call_id = uuid.uuid4()
    with socket.create_connection(address, 60) as connection:
        connection.sendall(audiosocket.message(audiosocket.UUID, call_id.bytes))
        connection.recv(999)

        def speak():
            for second in speech("synthetic", 5).reshape(5, -1):
                connection.sendall(audiosocket.message(audiosocket.AUDIO, second.tobytes()))

        yield str(call_id), speak


def test_sighup_gives_new_calls_the_new_files_and_a_bad_file_changes_nothing(engine, tmp_path):
    tables, store = tmp_path / "tables.json", tmp_path / "enrollments.json"

    def save(name):
        renamed = tuple(replace(table, name=name) for table in engine.tables.tables)
        replace(engine.tables, tables=renamed).save(tables)

    def table_of_a_new_call():
        call_by_audiosocket(address, call_id := str(uuid.uuid4()), speech(seconds=3), 50)
        return running.story(call_id=call_id)[0]["table"]

    save("old")
    with daemon("audiosocket", extra=f'[models]\ntables = "{tables}"\nenrollments = "{store}"') as running:
        address = running.addresses["audiosocket"]
        with open_call(address) as (call_id, speak):
            save("new")
            store.write_text("{")
            running.process.send_signal(signal.SIGHUP)
            assert str(store) in running.syslog.first(event="reload_failed")["error"]
            assert table_of_a_new_call() == "old"
            voice = next(iter(voiceprints.load(engine.models.prototypes).values()))
            voiceprints.save(store, {"Ada": voice})
            running.process.send_signal(signal.SIGHUP)
            assert running.syslog.first(event="reloaded")["enrolled"] == 1
            assert table_of_a_new_call() == "new"
            speak()
        assert running.story(call_id=call_id)[0]["table"] == "old"


def test_the_legs_of_a_killed_daemon_are_ended_after_its_restart():
    with daemon("audiosocket", extra='[events]\nnode = "gw7"\n[decision]\ntheta = 0.51') as running:
        address = running.addresses["audiosocket"]
        call_by_audiosocket(address, over := str(uuid.uuid4()), speech(seconds=1), 50)
        running.story(call_id=over)
        with open_call(address) as (judged, speak), open_call(address) as (silent, _):
            speak()
            commit = running.syslog.first(event="commit", verdict="spoof", call_id=judged)
            wait_for(lambda: sum(commit["verdict"] in text for text in running.spooled("legs")) == 1)
            running.process.kill()
            running.process.wait()
        running.start()
        *_, end = running.story(call_id=judged)
        assert (end["verdict"], end["p_spoof"], end["node"]) == ("spoof", commit["p_spoof"], "gw7")
        assert [event.get("reason") for event in running.story(call_id=silent)] == ["error", "error"]
        assert len({event["id"] for event in running.syslog.events(event="leg_end")}) == 3
        wait_for(lambda: not running.spooled("legs"))


def test_the_metrics_count_calls_and_have_all_that_the_alert_rules_use():
    with daemon("audiosocket", "metrics") as running:
        call_by_audiosocket(running.addresses["audiosocket"], str(uuid.uuid4()), speech(seconds=1), 50)
        wait_for(
            lambda: "ringtrue_legs 0" in get(running.addresses["metrics"], "/metrics")[1] and running.story()
        )
        families = text_string_to_metric_families(get(running.addresses["metrics"], "/metrics")[1])
    values = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    assert (values["ringtrue_defers_total", "hangup"], values["ringtrue_commits_total", "spoof"]) == (1, 0)
    assert values["ringtrue_pool_busy_seconds_total",] > 0
    rules = (Path(__file__).parents[2] / "docs/alerts.yml").read_text()
    assert set(re.findall(r"ringtrue_\w+", rules)) <= {name for name, *_ in values}


@pytest.mark.parametrize(
    ("part", "owner", "method"), [("pool", Leg, "feed"), ("audiosocket", AudioSocketSession, "close")]
)
def test_the_watchdog_is_fed_only_while_the_pipeline_moves(engine, monkeypatch, part, owner, method):
    def heard():
        found = []
        with suppress(BlockingIOError):
            while True:
                found.append(manager.recv(99, socket.MSG_DONTWAIT))
        return found

    calls, web = (
        AudioSocketSettings(f"127.0.0.1:{(port := free_port(2))}"),
        MetricsSettings(f"127.0.0.1:{port + 1}"),
    )
    config = Config(audiosocket=calls, metrics=web, syslog=SyslogSettings(enabled=False))
    stop, release, working = threading.Event(), threading.Event(), getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args, **keys: release.wait() and working(*args, **keys))
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{(name := uuid.uuid4())}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor() as threads:
        manager.bind(f"\0{name}")
        served = threads.submit(serve, config, engine, stop)
        try:
            assert wait_for(heard)[0] == b"READY=1"
            assert set(wait_for(heard)) == {b"WATCHDOG=1"}
            assert get(web.address, "/health")[0] == 200
            monkeypatch.setattr("agent.daemon.health.STUCK_S", 1)
            with open_call(calls.address) as (_, speak):
                speak()
            wait_for(lambda: (heard(), part in json.loads(get(web.address, "/health")[1])["stuck"])[1])
            stop.wait(0.5)
            heard()
            stop.wait(1)
            assert (heard(), get(web.address, "/health")[0], get(web.address, "/live")[0]) == ([], 503, 503)
            release.set()
            wait_for(lambda: b"WATCHDOG=1" in heard())
        finally:
            release.set()
            stop.set()
        wait_for(lambda: b"STOPPING=1" in heard())
        assert served.result()


def test_a_stalled_journal_and_an_oversized_event_stop_neither_delivery_nor_the_exit(tmp_path):
    with Rsyslog(tmp_path) as rsyslog, closing(Journal(tmp_path / "journal")) as journal, journal.blocked():
        hook = f'[webhook]\nurl = "http://127.0.0.1:{free_port()}"\nsecret = "{"s" * 16}"\nevents = ["all"]'
        running = Daemon(rsyslog, ["websocket"], hook)
        running.stdout, running.stderr = journal.pipe, subprocess.STDOUT
        running.start()
        try:
            assert rsyslog.first(event="delivery_failed")  # It comes after a warning on standard error.
            with connect(f"ws://{running.addresses['websocket']}/?call_id=long", proxy=None) as peer:
                peer.send(json.dumps({"format": "x" * 70_000}))
                with suppress(ConnectionClosed):
                    peer.send(bytes(320))
            assert all(len(json.dumps(event)) < 2000 for event in running.story(call_id="long"))
            running.process.terminate()
            assert running.process.wait(60) == 0
        finally:
            running.process.kill()

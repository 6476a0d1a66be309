import gzip
import json
import socket
import subprocess
from contextlib import contextmanager, suppress
from datetime import date
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import InputError
from agent.events.record import render
from agent.offline.auditlog import LONGEST_LINE, End, Flag, Log, parse
from tests.offline.logs import event, leg_end, written
from tests.rig import program, wait_for
from tests.rig.rsyslog import Rsyslog

seeded = settings(derandomize=True, deadline=None, max_examples=200)

EVENTS = [
    event("commit", 1, verdict="spoof", caller='"leg_end" {'),
    event("iss_flag", 1),
    leg_end(1, verdict="spoof", iss=0.25, packets=90, lost=10, caller="Zoë \\ %msg%\n"),
]
READ = [Flag(("1", "call")), End(("1", "call"), "spoof", 0.25, "PCMU", 0.1, "10.0.0.1", date(2027, 1, 2))]
PREFIXES = (
    "",
    "Jan  2 09:15:04 gw1 ringtrue[812]: ",
    "<30>1 2027-01-02T09:15:04Z gw1 ringtrue 812 leg_end - ",
)


def send(url):
    parts = urlsplit(url)
    family = socket.AF_UNIX if parts.scheme == "unix" else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if parts.scheme == "tcp" else socket.SOCK_DGRAM) as sender:
        sender.connect(parts.path or (parts.hostname, parts.port))
        for each in EVENTS:
            record = f"<30>1 {each['time']} gw1 ringtrue 812 {each['event']} - {render(each)}"
            sender.sendall((f"{len(record)} {record}" if parts.scheme == "tcp" else record).encode())


@pytest.mark.parametrize("transport", ["udp", "tcp", "unix", "stock"])
def test_it_reads_what_rsyslog_writes_in_each_of_its_formats(tmp_path, transport):
    rsyslog = Rsyslog(tmp_path)
    formats = ["FileFormat", "TraditionalFileFormat", "SyslogProtocol23Format"]
    with (tmp_path / "rsyslog.conf").open("a") as file:
        file.write(f'input(type="imuxsock" Socket="{tmp_path}/stock")\n')  # As /dev/log is set up.
        file.writelines(
            f'action(type="omfile" file="{tmp_path / f}" template="RSYSLOG_{f}")\n' for f in formats
        )
    (tmp_path / formats[-1]).touch()
    with rsyslog:
        wait_for((tmp_path / "stock").exists)
        send(rsyslog.urls.get(transport, f"unix://{tmp_path}/stock"))
        wait_for(lambda: "packets" in (tmp_path / formats[-1]).read_text())
    for name in (*formats, *["received"] * (transport != "stock")):
        assert list(log := Log(tmp_path / name, parse)) == READ, name
        assert not log.damaged


@contextmanager
def journald(folder):
    """A real one with a socket and files of its own, kept from the machine's by namespaces."""
    unshare, server = [program("unshare"), "-rmn"], program("/lib/systemd/systemd-journald")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    (folder / "id").write_text("1" * 32 + "\n")
    script = 'mount -t tmpfs tmpfs /run && mount --bind "$1" /etc/machine-id && exec "$0" audit'
    places = {"RUNTIME_DIRECTORY": folder, "LOGS_DIRECTORY": folder / "journal", "PATH": "/usr/bin:/bin"}
    with subprocess.Popen([*unshare, "sh", "-c", script, server, folder / "id"], env=places) as process:
        try:
            wait_for((folder / "dev-log").exists)
            yield f"unix://{folder}/dev-log"
        finally:
            process.terminate()


def test_it_reads_what_journalctl_prints_in_each_of_its_formats(tmp_path):
    def printed(form):
        command = [program("journalctl"), "-D", tmp_path / "journal", "-o", form]
        return subprocess.run(command, capture_output=True).stdout

    with journald(tmp_path) as url:
        send(url)
        wait_for(lambda: b"packets" in printed("cat"))
    for form in ("short", "short-iso", "short-full", "with-unit", "cat", "verbose", "export", "json"):
        (tmp_path / form).write_bytes(printed(form))
        assert set(log := Log(tmp_path / form, parse)) == set(READ), form  # Some show each message twice.
        assert not log.damaged


def test_a_rotated_log_is_read_and_a_cut_one_is_named(tmp_path):
    packed, path = gzip.compress(written(tmp_path / "log", EVENTS).read_bytes()), tmp_path / "syslog.2.gz"
    path.write_bytes(packed)
    assert list(Log(path, parse)) == READ
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match=r"syslog\.2\.gz is not a whole gzip file"):
        list(Log(path, parse))


def test_other_lines_are_passed_over_and_damaged_events_are_counted(tmp_path):
    whole = render(EVENTS[2]).encode()
    lines = [b"kernel: \xff\x00 {", whole[:-9], b"x" * 3 * LONGEST_LINE, b"\0\0" + whole, whole[:40]]
    (tmp_path / "log").write_bytes(b"\r\n".join(lines))
    assert list(log := Log(tmp_path / "log", parse)) == READ[1:]
    assert (log.damaged, log.first_damaged) == (2, 2)


def test_a_newer_schema_is_refused_by_line(tmp_path):
    with pytest.raises(InputError, match="log, line 2: the event has schema 2"):
        list(Log(written(tmp_path / "log", [leg_end(1), leg_end(2) | {"schema": 2}]), parse))


def test_the_day_is_utc_whatever_zone_the_time_was_rewritten_in():
    assert parse(render(leg_end(1) | {"time": "2027-01-02T23:30:00-05:00"})).day == date(2027, 1, 3)


@seeded
@given(
    st.sampled_from(PREFIXES),
    st.text() | st.sampled_from([render(leg_end(2)), '"leg_end"', "}{"]),
    st.booleans(),
)
def test_no_text_of_a_callers_changes_what_is_read(prefix, text, as_journal):
    for kind, expected in zip(EVENTS, [None, *READ], strict=True):
        line = prefix + render(kind | {"caller": text})
        assert parse(json.dumps({"MESSAGE": line}) if as_journal else line) == expected


@seeded
@given(st.sampled_from(PREFIXES), st.integers(0, len(render(EVENTS[2])) - 1))
def test_an_event_cut_anywhere_is_never_counted(prefix, length):
    with suppress(ValueError):
        assert parse(prefix + render(EVENTS[2])[:length]) is None


@seeded
@given(
    st.sampled_from([*EVENTS[2], "MESSAGE"]),
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text(), lambda inner: st.lists(inner), max_leaves=3
    ),
)
def test_any_value_in_any_field_gives_a_sound_leg_or_a_refusal(field, value):
    with suppress(ValueError, InputError):
        if end := parse(json.dumps(EVENTS[2] | {field: value})):
            assert end.verdict == "spoof"
            assert 0 <= (end.loss or 0) <= 1
            assert 0 <= (end.iss or 0) <= 1


def test_deep_nesting_is_damage_and_no_crash():
    with pytest.raises(ValueError):
        parse('{"event":"leg_end","x":' + "[" * 200_000)


def test_events_run_together_on_a_line_are_not_taken_for_one():
    with pytest.raises(ValueError, match="more than one event"):
        parse(json.dumps([leg_end(1), leg_end(2)]))


def test_a_leg_that_a_crash_cut_off_counts_with_unknown_loss():
    end = parse(render(leg_end(1, verdict="spoof", packets=None, lost=None)))
    assert (end.verdict, end.loss) == ("spoof", None)

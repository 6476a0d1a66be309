import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from agent.daemon.ledger import Ledger
from agent.errors import InputError
from agent.events.outbox import Outbox
from agent.events.publisher import Publisher
from agent.events.record import render
from agent.events.spool import DiskSpool
from agent.leg import LegInfo
from agent.settings import EventSettings
from tests.events.collector import ALERT, Collector
from tests.events.examples import example
from tests.rig import wait_for

NUMBER = "+15145550123"


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def reopened(folder, shelf="a"):
    with closing(DiskSpool(folder)) as spool:
        return spool.kept(shelf)


def test_only_one_process_can_have_a_spool_and_only_its_user_can_read_it(tmp_path):
    with closing(DiskSpool(tmp_path)), pytest.raises(InputError, match="another Ringtrue"):
        DiskSpool(tmp_path)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_a_damaged_spool_is_set_aside_and_stops_nothing(tmp_path):
    (tmp_path / "spool.sqlite3").write_bytes(b"noise" * 1000)
    assert reopened(tmp_path) == {}
    assert (tmp_path / "spool.damaged").read_bytes() == b"noise" * 1000


def test_a_later_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spool.sqlite3")) as database:
        database.execute("PRAGMA user_version=2")
    with pytest.raises(InputError, match="spool format 2"):
        DiskSpool(tmp_path)


def test_what_is_removed_is_in_no_file_while_the_daemon_still_runs(tmp_path):
    with closing(DiskSpool(tmp_path)) as spool:
        spool.write("a", "1", NUMBER * 600)
        wait_for(lambda: NUMBER.encode() in on_disk(tmp_path))
        spool.remove("a", "1")
        wait_for(lambda: NUMBER.encode() not in on_disk(tmp_path))


def test_the_first_releases_spool_is_delivered_even_with_an_event_too_long_to_send(tmp_path):
    """As a killed process of that release left it, with everything in the write-ahead log."""
    events = [
        {"event": "defer", "id": "1", "leg": "a", "detail": "x" * 70_000},
        ALERT | {"id": "2", "caller": NUMBER},
    ]
    (tmp_path / "live").mkdir()
    with closing(sqlite3.connect(tmp_path / "live/spool.sqlite3", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA user_version=1;"
            "CREATE TABLE kept (shelf TEXT, key TEXT, text TEXT, UNIQUE (shelf, key))"
        )
        database.executemany(
            "REPLACE INTO kept VALUES ('collector', ?, ?)", [(e["id"], render(example(e))) for e in events]
        )
        folder = shutil.copytree(tmp_path / "live", tmp_path / "killed")
    with closing(DiskSpool(folder)) as spool:
        Publisher([collector := Collector()], spool=spool).close()
    assert [event.get("detail", event.get("caller")) for event in collector.events] == ["x" * 200, NUMBER]
    assert NUMBER.encode() not in on_disk(folder)


def test_no_changed_byte_stops_the_start_and_one_in_an_event_costs_only_that_event(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.events.spool.RESERVE_BYTES", 0)
    lines = {str(number): render(example(ALERT | {"id": str(number), "leg": "a"})) for number in range(3)}
    with closing(DiskSpool(tmp_path)) as spool:
        Ledger(spool, False).opened(LegInfo("leg", "call", "PCMU"))
        for key, line in lines.items():
            spool.write("collector", key, line)
    sound, chance = (tmp_path / "spool.sqlite3").read_bytes(), random.Random(0)
    middle = range(start := sound.index(lines["1"].encode()), start + len(lines["1"]))
    used = [at for at, byte in enumerate(sound) if byte and not 60 <= at < 64]  # Those four are the format.
    for at in chance.sample(middle, 20) + chance.sample(used, 60):
        (folder := tmp_path / f"{at}-{chance.random()}").mkdir()
        (folder / "spool.sqlite3").write_bytes(sound[:at] + bytes([chance.randrange(256)]) + sound[at + 1 :])
        with closing(DiskSpool(folder)) as spool:
            outbox = Outbox(Collector(), print, spool, 10)
            assert all(render(event) for event in Ledger(spool, False).orphans())
        if at in middle:
            assert (outbox.waiting, outbox.dropped) in ((3, 0), (2, 1))


def test_it_starts_on_a_full_disk_and_catches_up_later(disk):
    texts = {str(number): "x" * 9000 for number in (3, 1, 2)}
    with disk.full():
        spool = DiskSpool(disk.folder / "spool")
        for key, text in texts.items():
            spool.write("a", key, text)
        assert "full" in spool.error
    wait_for(lambda: spool.error is None)
    spool.close()
    assert list(reopened(disk.folder / "spool").items()) == list(texts.items())


def test_a_leg_that_ends_while_the_disk_is_full_is_not_ended_again(disk):
    folder, collector = disk.folder / "spool", Collector(ConnectionRefusedError())
    spool = DiskSpool(folder)
    ledger = Ledger(spool, False)
    publisher = Publisher([collector], spool=spool, observers=[ledger.note])
    ledger.opened(LegInfo("the-leg", "call", "PCMU"))
    wait_for(lambda: b"the-leg" in on_disk(folder))
    with disk.full():
        publisher.publish(example({"event": "leg_end", "leg": "the-leg"}))
        publisher.close()
        spool.close()
        with closing(DiskSpool(folder)) as spool:
            assert spool.error and not list(Ledger(spool, False).orphans())
            assert "the-leg-end" in spool.kept("collector")


def test_on_a_full_disk_routine_events_leave_room_for_an_alert(disk):
    spool = DiskSpool(disk.folder / "spool")
    with disk.full():
        publisher = Publisher([Collector(ConnectionRefusedError())], EventSettings(), spool)
        for _ in range(2000):
            publisher.publish(example({"event": "leg_end", "timeline": {"percent": [100] * 750}}))
        publisher.publish(example(ALERT))
        publisher.close()
        spool.close()
        assert any('"spoof"' in line for line in reopened(disk.folder / "spool", "collector").values())

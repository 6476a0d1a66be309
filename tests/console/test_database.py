"""What is kept, what is deleted, and the file itself."""

import base64
import sqlite3
import stat
from contextlib import closing
from dataclasses import replace

import pytest

from agent.console import legs, retention
from agent.console.database import Database
from agent.console.intake import Fate
from agent.console.retention import Erasure
from agent.errors import InputError
from tests.console.events import DAY_S, leg, store, voiceprint

SETTINGS = {"link_voices": True}


def on_disk(console):
    return b"".join(path.read_bytes() for path in console.settings.database.parent.iterdir())


def counts(database):
    return [
        database.value(f"SELECT count(*) FROM {table}")
        for table in ("legs", "events", "marks", "voiceprints")
    ]


def test_calls_and_voiceprints_each_go_at_their_own_age(console, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    store(console, *(leg(days, ago_s=days * DAY_S, end=voiceprint(days)) for days in (1, 4, 11, 12, 13)))
    legs.mark(console.database, 3, "fraud", "", "reviewer")
    shorter = replace(console.settings, keep_days=10, voiceprint_days=3)
    assert [retention.expire(console.database, shorter) for _ in range(2)] == [True, False]
    assert counts(console.database) == [2, 4, 0, 1]
    assert console.database.value("SELECT sum(legs) FROM tallies WHERE kind = 'node'") == 2
    retention.expire(console.database, replace(shorter, link_voices=False))
    assert counts(console.database) == [2, 4, 0, 0]


def test_a_deleted_voiceprint_is_in_no_file(console):
    prints = [voiceprint(seed) for seed in range(120)]
    store(console, *(leg(seed, end=each) for seed, each in enumerate(prints)))
    deleted = [number for number in range(120) if number * 37 % 10 < 7]
    for number in sorted(deleted, key=lambda number: number * 53 % 120):
        legs.mark(console.database, number + 1, "real", "", "reviewer")
    stored = on_disk(console)
    left = [
        n for n, each in enumerate(prints) if base64.b64decode(each["voiceprint"]["embedding"])[:32] in stored
    ]
    assert left == sorted(set(range(120)) - set(deleted))


def test_erasing_a_number_leaves_no_trace_of_it_and_spares_others(console):
    own = [
        leg(1, caller="+15145550123", end=voiceprint(1)),
        leg(2, caller="8000", callee="5145550123"),
        leg(3, caller=None, source="file", call_id="in-8000-5145550123-20270102.wav"),
    ]
    store(console, *own, leg(4, caller="+14145550123"), leg(5, caller="0123"))
    legs.mark(console.database, 1, "fraud", "its own note", "reviewer")
    legs.mark(console.database, 4, "fraud", "Like (514) 555-0123, but from 414 555 0123.", "reviewer")
    erasure = Erasure.of(console.database, "+1 (514) 555-0123")
    assert (erasure.leg_ids, erasure.forms) == ([1, 2, 3], ["+15145550123", "5145550123"])
    erasure.carry_out(console.database)
    assert store(console, *own) == {Fate.ERASED: 6}
    assert counts(console.database) == [2, 4, 1, 0]
    assert legs.load(console.database, [4])[0].marks[0].note == "Like [erased], but from 414 555 0123."
    assert [trace for trace in (b"5145550123", b"3210555415", b"own note") if trace in on_disk(console)] == []


def test_an_extension_erases_no_number_that_ends_like_it(console):
    store(console, leg(1, caller="0123"), leg(2))
    assert Erasure.of(console.database, "0123").leg_ids == [1]


def test_a_backup_is_whole_private_and_replaces_nothing(console, tmp_path):
    store(console, leg(1, end=voiceprint(1)))
    legs.mark(console.database, 1, "fraud", "", "reviewer")
    console.database.back_up(target := tmp_path / "backup")
    with closing(Database(target)) as restored:
        assert counts(restored) == [1, 2, 1, 1]
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    with pytest.raises(InputError, match="exists already"):
        console.database.back_up(target)


@pytest.mark.parametrize(
    ("change", "cause"), [("user_version=2", "has format 2"), ("application_id=0", "another program's")]
)
def test_a_database_that_is_not_this_format_is_left_alone(tmp_path, change, cause):
    Database(path := tmp_path / "database").close()
    with closing(sqlite3.connect(path)) as other:
        other.execute(f"PRAGMA {change}")
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        Database(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes").write_text("not a database\n" * 20)
    with pytest.raises(InputError, match="notes as the console's database"):
        Database(tmp_path / "notes")

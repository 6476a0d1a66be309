import sqlite3
from contextlib import closing

import pytest

from agent.errors import InputError
from agent.events.spool import DiskSpool
from tests.rig import wait_for


def test_only_one_process_can_have_a_spool_and_only_its_user_can_read_it(tmp_path):
    with closing(DiskSpool(tmp_path)), pytest.raises(InputError, match="another Ringtrue"):
        DiskSpool(tmp_path)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


def test_a_damaged_spool_is_set_aside_and_stops_nothing(tmp_path):
    (tmp_path / "spool.sqlite3").write_bytes(b"noise" * 1000)
    with closing(DiskSpool(tmp_path)) as spool:
        assert spool.kept("a") == {}
    assert (tmp_path / "spool.damaged").read_bytes() == b"noise" * 1000


def test_a_later_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spool.sqlite3")) as database:
        database.execute("PRAGMA user_version=2")
    with pytest.raises(InputError, match="spool format 2"):
        DiskSpool(tmp_path)


def test_writing_catches_up_after_the_disk_was_full(tmp_path, caplog):
    with closing(DiskSpool(tmp_path)) as spool:
        spool._database.execute("PRAGMA max_page_count=4")
        texts = {str(number): "x" * 9000 for number in (3, 1, 2)}
        for key, text in texts.items():
            spool.write("a", key, text)
        wait_for(lambda: "disk is full" in caplog.text)
        spool._database.execute("PRAGMA max_page_count=1000")
    with closing(DiskSpool(tmp_path)) as spool:
        assert list(spool.kept("a").items()) == list(texts.items())

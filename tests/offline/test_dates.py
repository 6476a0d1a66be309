import os
from datetime import datetime, timezone

import pytest

from agent.offline.dates import date_of

WRITTEN = datetime(2026, 12, 24, 18, 1)
NAMED = datetime(2026, 3, 2, 9, 15, 4)


@pytest.mark.parametrize(
    ("name", "started"),
    [
        ("in-8000-2025550123-20260302-091504-1772442904.17.wav", NAMED),
        ("2026-03-02-09-15-04_+15145550123.wav", NAMED),
        ("Call 2026-03-02 at 09.15.04.m4a", NAMED),
        ("20260302091504.wav", NAMED),
        ("20260302T091504Z.wav", NAMED.replace(tzinfo=timezone.utc)),
        (f"{NAMED.timestamp():.0f}.17-in.wav", NAMED),
        ("2026/03/02/call.wav", datetime(2026, 3, 2)),
        ("2026/12/24/call.wav", datetime(2026, 12, 24, 18)),
        ("02-03-2026.wav", datetime(2026, 12, 24, 18)),
        ("2025550123.1.wav", datetime(2026, 12, 24, 18)),
        ("2012120123-20261399-091504.wav", datetime(2026, 12, 24, 18)),
    ],
)
def test_a_calls_date_comes_from_its_name_or_else_from_its_file(tmp_path, name, started):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (0, WRITTEN.timestamp()))
    assert date_of(path, 60) == started.astimezone()

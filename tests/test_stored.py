import json
import os
import subprocess
import sys

import pytest

from agent import stored
from agent.errors import InputError

KILLED_AT_A_LINE = """
import os, sys
from pathlib import Path
from agent import stored
def count(frame, event, argument):
    global left
    if frame.f_code.co_filename == stored.__file__:
        if (left := left - 1) == 0:
            os.kill(os.getpid(), 9)
        return count
left = int(sys.argv[2])
sys.settrace(count)
stored.write(Path(sys.argv[1]), 1, {"data": "new" * 100_000})
"""


def test_a_kill_at_any_line_of_a_save_leaves_the_old_file_or_the_new(tmp_path):
    """Enrollments and calibration tables are both saved this way."""
    path, seen = tmp_path / "file.json", []
    for line in range(1, 100):
        path.write_text('{"data": "old"}')
        finished = subprocess.run([sys.executable, "-c", KILLED_AT_A_LINE, path, str(line)]).returncode == 0
        seen.append(json.loads(path.read_text())["data"])
        if finished:
            break
    assert len(seen) > 8
    assert set(seen) == {"old", "new" * 100_000}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_writes_into_the_services_folder_is_the_services(tmp_path):
    os.chown(tmp_path, 997, 998)
    stored.write(tmp_path / "new.json", 1, {}, 0o600)
    assert ((tmp_path / "new.json").stat().st_uid, (tmp_path / "new.json").stat().st_gid) == (997, 998)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/a.html", "there is no folder"), (".", "is a folder"), ("clips.csv", "will not be replaced")],
)
def test_an_output_that_would_fail_or_do_harm_is_refused_beforehand(tmp_path, name, cause):
    (tmp_path / "clips.csv").touch()
    with pytest.raises(InputError, match=cause):
        stored.check_writable(tmp_path / name, ".html")

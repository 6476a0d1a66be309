import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agent.daemon.rights import needed
from agent.settings import load_config
from tests.rig import program
from tests.rig.daemon import RINGTRUE

SYSTEMD = Path(__file__).parents[1] / "systemd"


@pytest.mark.parametrize("rights", [[], ["mirror"], ["mirror", "sound", "gpu"]])
def test_the_unit_is_valid_and_tight(tmp_path, rights):
    unit = tmp_path / "ringtrue.service"
    unit.write_text(
        (SYSTEMD / unit.name).read_text().replace("/opt/ringtrue/current/bin/ringtrue", str(RINGTRUE))
    )
    (drop_ins := tmp_path / "ringtrue.service.d").mkdir()
    for right in rights:
        shutil.copy(SYSTEMD / f"{right}.conf", drop_ins)

    def analyze(*arguments):
        return subprocess.run([program("systemd-analyze"), *arguments, unit], capture_output=True, text=True)

    verified = analyze("verify", "--recursive-errors=no")
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    score = re.search(r"Overall exposure level.*: ([\d.]+)", analyze("security", "--offline=true").stdout)
    assert float(score[1]) <= (2.5 if "gpu" in rights else 2.0)


def test_the_example_needs_no_rights_until_its_comments_are_taken_out(tmp_path):
    assert needed(load_config(SYSTEMD / "ringtrue.toml")) == []
    text = re.sub(r"^#(?!#)", "", (SYSTEMD / "ringtrue.toml").read_text(), flags=re.M)
    (tmp_path / "all.toml").write_text(
        text.replace('""', '"0123456789abcdef"').replace('= "cpu"', '= "cuda"')
    )
    assert needed(load_config(tmp_path / "all.toml")) == ["mirror", "gpu"]

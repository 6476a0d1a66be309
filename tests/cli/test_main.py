import os
import re
import shlex
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from agent.cli import COMMANDS, main, parse
from tests.offline.logs import leg_end, written
from tests.rig.daemon import RINGTRUE


@pytest.mark.parametrize(
    ("words", "shown"),
    [([], "calibrate"), (["--version"], version("ringtrue"))]
    + [([name, "--help"], f"usage: ringtrue {name}") for name in COMMANDS],
)
def test_help_and_the_version_are_shown(capsys, words, shown):
    with pytest.raises(SystemExit, match="0"):
        main(words)
    assert shown in capsys.readouterr().out


def test_the_commands_in_the_manual_parse():
    pages = "".join(page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    shell = "".join(re.findall(r"```sh\n(.*?)```", pages, re.S)).replace("\\\n", "")
    commands = re.findall(rf"ringtrue ((?:{'|'.join(COMMANDS)})\b[^|>\n]*)", shell)
    assert len([parse(shlex.split(command, comments=True)) for command in commands]) > 15


def test_a_missing_file_is_named_in_plain_words(tmp_path, capsys):
    assert main(["audit", str(tmp_path / "log")]) == 1
    assert capsys.readouterr().err == f"ringtrue: {tmp_path}/log: No such file or directory\n"


def test_letters_that_the_terminal_lacks_are_spelt_out_there_alone(tmp_path):
    log, page = written(tmp_path / "log", [leg_end(1, peer="Zoë")]), tmp_path / "audit.html"
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"Zo\xeb" in subprocess.check_output([RINGTRUE, "audit", log, "--html", page], env=ascii_only)
    assert "Zoë" in page.read_text(encoding="utf-8")

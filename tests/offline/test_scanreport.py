"""`scan --html` and `--csv`, and what `evaluate`'s page says of itself."""

import csv
import os
import re
import shlex
from datetime import date, datetime
from importlib.metadata import version

import numpy as np
import pytest
import soundfile

from agent.cli import main
from tests.rig import CLIPS, speech


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "calls").mkdir()


def record(path, *turns, encoding="ULAW"):
    """A number among the turns is so many samples of silence."""
    pieces = [np.zeros(turn, np.int16) if isinstance(turn, int) else turn for turn in turns]
    soundfile.write(path, np.concatenate(pieces), 8000, encoding)


def reports(folder):
    html, table = folder / "report.html", folder / "report.csv"
    status = main(["scan", str(folder / "calls"), "--html", str(html), "--csv", str(table)])
    return status, html.read_text("utf-8"), list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))


def test_calls_are_listed_with_their_dates_and_the_most_suspicious_first(tmp_path):
    calls = tmp_path / "calls"
    record(calls / "a-20260302-091504.wav", speech())
    record(fake := calls / "z<b>;=1.wav", speech("synthetic"))
    os.utime(fake, (0, datetime(2026, 5, 6, 7, 8, 30).timestamp()))
    (calls / "broken.wav").write_text("not audio")
    status, page, rows = reports(tmp_path)
    assert [(row["file"].rpartition("/")[2], row["started"][:16], row["alert"]) for row in rows] == [
        ("z<b>;'=1.wav", "2026-05-06 07:08", "yes"),
        ("a-20260302-091504.wav", "2026-03-02 09:15", "no"),
        ("broken.wav", "", ""),
    ]
    assert (status, rows[0]["verdict"], bool(rows[2]["error"])) == (1, "spoof", True)
    assert page.index("z&lt;b&gt;") < page.index("a-20260302") < page.index("broken.wav")
    assert ("<b>" in page, page.count('class="timeline"'), "2026-05-06" in page) == (False, 1, True)


def test_a_greeting_in_many_files_is_reported_once_with_a_command_that_works(tmp_path):
    greeting, other_words = np.split(speech("synthetic"), [34_400])
    for number, encoding in enumerate(("ULAW", "ALAW", "PCM_16")):
        record(tmp_path / f"calls/{number}.wav", 4000 + 3333 * number, greeting, 24_000, encoding=encoding)
    record(tmp_path / "calls/person.wav", speech())
    record(tmp_path / "calls/fraud.wav", 2000, greeting, 16_000, other_words)
    _, page, rows = reports(tmp_path)
    assert re.findall(r"The same audio recurs in (\d+) files", page) == ["4"]
    assert [row["alert"] for row in rows] == ["yes", "no", "no", "no", "no"]
    assert rows[0]["file"].endswith("fraud.wav")
    (command,) = {row["recurring_audio"] for row in rows[1:4]}
    assert command in page

    assert main(shlex.split(command)[1:]) == 0
    _, page, rows = reports(tmp_path)
    assert "recurs" not in page
    assert [row["file"].rpartition("/")[2] for row in rows if row["verdict"] == "spoof"] == ["fraud.wav"]


def test_a_report_never_replaces_a_recording(tmp_path):
    record(path := tmp_path / "calls/call.wav", speech())
    before = path.read_bytes()
    assert [main(["scan", option, str(path), str(path)]) for option in ("--html", "--csv")] == [1, 1]
    assert path.read_bytes() == before


def test_an_evaluation_names_its_date_version_models_and_wrong_calls(tmp_path, engine):
    (tmp_path / "list.csv").write_text("path,label\ngenuine.wav,bonafide\nsynthetic.wav,bonafide\n")
    html = tmp_path / "report.html"
    assert main(["evaluate", str(tmp_path / "list.csv"), "--audio", str(CLIPS), "--html", str(html)]) == 0
    page = html.read_text("utf-8")
    for fact in (
        str(date.today()),
        version("ringtrue"),
        *(each[:12] for each in engine.tables.models.values()),
    ):
        assert f"<td>{fact}" in page
    assert re.findall(r"(\w+\.wav)</td><td>(.*?)<", page) == [("synthetic.wav", "A genuine call was accused")]

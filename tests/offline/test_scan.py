import json
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import TimeoutError as FutureTimeout

import numpy as np
import pytest
import soundfile

from agent import cli
from agent.cli import scan as command
from agent.ingest.recordings.survey import survey
from agent.leg import LegInfo
from agent.media.audio import Audio, Channel
from agent.offline import backlog
from agent.offline.scan import scan
from tests.ingest.capture.wire import PAYLOADS, PCM, pcap, set_up, talk
from tests.rig import CLIPS, wait_for

SILENCE = b"\xff" * 8000


@pytest.fixture
def ringtrue(engine, capsys, monkeypatch, tmp_path):
    """Runs `ringtrue scan` in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    real = command.Engine
    monkeypatch.setattr(command, "Engine", lambda *settings: real(*settings) if settings else engine)

    def run(*arguments):
        status = cli.main(["scan", *arguments])
        output, errors = capsys.readouterr()
        lines = output.splitlines()
        return status, list(map(json.loads, lines)) if "--json" in arguments else lines, errors.splitlines()

    return run


def ends(events):
    return [event for event in events if event["event"] == "leg_end"]


def test_the_same_speech_gets_the_same_result_from_a_recording_and_a_capture(ringtrue, tmp_path):
    (tmp_path / "a.ulaw").write_bytes(b"".join(PAYLOADS))
    (tmp_path / "call.pcap").write_bytes(pcap(set_up() + talk()))
    (tmp_path / "bare").write_bytes(pcap(talk()))
    status, events, errors = ringtrue("--json", "./a.ulaw", "call.pcap", "bare")
    assert (status, errors) == (0, [])
    assert [event["call_id"] for event in ends(events)] == ["./a.ulaw", "call", "bare"]
    ((codec, _, p_spoof, audio_s),) = {
        (e["codec"], e["verdict"], e["p_spoof"], e["audio_s"]) for e in ends(events)
    }
    assert (codec, audio_s) == ("PCMU", 3)
    assert 0 <= p_spoof <= 1
    assert all({"time", "schema"} <= event.keys() for event in events)


def test_each_channel_is_a_leg_with_a_row_of_its_own(ringtrue):
    soundfile.write("a.wav", np.stack([PCM, 0 * PCM], axis=1), 8000, "ALAW")
    _, (headings, left, right, _, total), _ = ringtrue("a.wav")
    assert headings.split() == ["VERDICT", "P(SPOOF)", "AUDIO", "CODEC", "WHY", "LEG"]
    assert left.index("a.wav, channel 1") == headings.index("LEG")
    assert " ".join(right.split()) == "deferred - 0:03 PCMA no speech a.wav, channel 2"
    assert sum(map(int, total.split()[::2])) == 2


def test_one_channel_can_be_chosen_and_the_table_says_where_it_is_synthetic(ringtrue):
    fake = np.pad(soundfile.read(CLIPS / "synthetic.wav")[0], (8000 * 62, 0))
    soundfile.write("a.wav", np.stack([0 * fake, fake], axis=1), 8000)
    _, (_, row, _, _), _ = ringtrue("--audio-channel", "2", "a.wav")
    assert re.fullmatch(r"spoof .* synthetic at 1:0[23]-1:\d\d +a.wav, channel 2", row)
    assert ringtrue("--audio-channel", "3", "a.wav") == (
        1,
        [],
        ["ringtrue: a.wav: there is no channel 3: it has 2"],
    )


def test_bad_files_get_a_line_each_and_the_others_are_still_scanned(ringtrue, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    (tmp_path / "bad.pcap").write_text("not packets")
    (tmp_path / "radio.pcap").write_bytes(pcap([b"frame"], 127))
    (tmp_path / "snapped.pcap").write_bytes(pcap([frame[:68] for frame in talk()]))
    (tmp_path / "good.ulaw").write_bytes(SILENCE)
    (tmp_path / "empty").mkdir()
    os.mkfifo("pipe.wav")
    causes = {
        "bad.wav": "not a recording",
        "bad.pcap": "not a pcap",
        "radio.pcap": "link type 127",
        "snapped.pcap": "snap length",
        "absent.wav": "No such file",
        "empty": "no recordings",
        "pipe.wav": "not a regular file",
    }
    status, events, errors = ringtrue("--json", *causes, "good.ulaw")
    assert (status, [event["call_id"] for event in ends(events)]) == (1, ["good.ulaw"])
    for line, (name, cause) in zip(errors, causes.items(), strict=True):
        assert line.startswith(f"ringtrue: {name}: ")
        assert cause in line


def test_a_cut_off_capture_gives_the_calls_before_the_cut(ringtrue, tmp_path):
    (tmp_path / "a.pcap").write_bytes(pcap(set_up() + talk()[:20])[:-50])
    status, events, (error,) = ringtrue("--json", "a.pcap")
    assert (status, [event["packets"] for event in ends(events)]) == (1, [19])
    assert "cut off" in error


def test_a_capture_without_calls_says_so(ringtrue, tmp_path):
    (tmp_path / "a.pcap").write_bytes(pcap([]))
    assert ringtrue("a.pcap") == (0, [], ["ringtrue: a.pcap: no calls found"])


def test_a_folder_is_scanned_in_order_and_what_was_passed_over_is_counted(ringtrue, tmp_path):
    (tmp_path / "in" / "2026").mkdir(parents=True)
    (tmp_path / "in" / "loop").symlink_to(".")
    for name in ("b.ULAW", "a.ulaw", "2026/c.alaw", "._a.ulaw", "notes.txt"):
        (tmp_path / "in" / name).write_bytes(SILENCE)
    status, events, (note,) = ringtrue("--json", "in/", "in/a.ulaw")
    assert [event["call_id"] for event in ends(events)] == ["in/a.ulaw", "in/b.ULAW", "in/2026/c.alaw"]
    assert (status, note[-3:]) == (0, ": 1")


def test_odd_names_and_callers_text_stay_text(ringtrue, tmp_path):
    name = os.fsdecode(b"a\n\x1b[2J\xff.ulaw")
    (tmp_path / name).write_bytes(SILENCE)
    parties = ("<sip:%0Aspoof%1B%E2%80%AE@a>;tag=a", "<sip:200@b>")
    (tmp_path / "b.pcap").write_bytes(pcap(set_up(parties=parties, call_id="\x07") + talk()[:5]))
    _, lines, errors = ringtrue(name, "b.pcap", f"absent{name}")
    assert (len(lines), len(errors)) == (5, 1)
    assert all(line.isprintable() for line in lines + errors)
    assert r"caller \nspoof\x1b\u202e" in lines[2]
    assert ringtrue("--json", name)[1][0]["call_id"] == name


def test_the_configurations_decision_table_is_used(ringtrue, tmp_path):
    (tmp_path / "a.ulaw").write_bytes(b"".join(PAYLOADS))
    (tmp_path / "a.toml").write_text("[decision]\nmin_speech_s = 4.0\n")
    status, events, _ = ringtrue("--json", "--config", "a.toml", "a.ulaw")
    assert (status, [event["event"] for event in events]) == (0, ["defer", "leg_end"])


def test_progress_adds_up_to_the_files_sizes(engine, tmp_path):
    (tmp_path / "a.ulaw").write_bytes(SILENCE * 3)
    (tmp_path / "b.wav").write_text("not audio")
    steps = []
    list(scan(survey([str(tmp_path)]).targets, engine, steps.append))
    assert sum(steps) == 24009
    assert 0 < max(steps) <= 8000


class Waiting:
    """An engine whose legs wait in `feed`."""

    def __init__(self, wait):
        self.wait = wait

    def open(self, info):
        return self

    def feed(self, audio):
        self.wait()

    def end(self, **counts):
        return [{"event": "leg_end"}]


def test_the_legs_of_one_file_run_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    soundfile.write(tmp_path / "a.wav", np.zeros((8000, 2)), 8000)
    results = scan(survey([str(tmp_path)]).targets, Waiting(threading.Barrier(2, timeout=60).wait))
    assert len(list(results)) == 2


def test_a_failure_in_one_leg_is_reported_and_the_other_files_are_still_scanned(
    ringtrue, tmp_path, monkeypatch
):
    def fail(judge, piece):
        raise RuntimeError("a model broke")

    monkeypatch.setattr("agent.decide.judge.Judge.feed", fail)
    (tmp_path / "a.ulaw").write_bytes(b"".join(PAYLOADS))
    (tmp_path / "b.ulaw").write_bytes(SILENCE)
    status, events, errors = ringtrue("--json", "a.ulaw", "b.ulaw")
    assert (status, [end["stopped"] for end in ends(events)]) == (1, ["error", None])
    assert errors == ["ringtrue: a.ulaw: the analysis failed: a model broke"]


def test_the_reader_waits_for_the_models_rather_than_filling_memory():
    released, fed = threading.Event(), []
    audio = Audio(np.zeros(backlog.READ_AHEAD_BYTES // 16, np.float32), 8000, Channel("L16"))
    with ThreadPoolExecutor(2) as threads:
        queue = backlog.Backlog(Waiting(released.wait), threads)
        leg = queue.open(LegInfo("leg", "call", "L16"))
        reader = threads.submit(lambda: [fed.append(leg.feed(audio)) for _ in range(100)])
        wait_for(lambda: len(fed) >= 4)
        with pytest.raises(FutureTimeout):
            reader.result(0.2)
        ahead = len(fed)
        released.set()
        reader.result()
    assert (ahead, len(fed)) == (4, 100)


def test_a_captures_legs_come_out_as_they_end_and_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "MOST_UNTAKEN_LEGS", 4)
    calls = [frame for number in range(100) for frame in set_up(call_id=str(number)) + talk()[:5]]
    (tmp_path / "a.pcap").write_bytes(pcap(calls))
    engine, opened = Waiting(lambda: None), []
    engine.open = lambda info: opened.append(info) or engine
    results = scan(survey([str(tmp_path)]).targets, engine)
    assert next(results).events == [{"event": "leg_end"}]
    time.sleep(0.2)
    results.close()
    assert len(opened) < 10

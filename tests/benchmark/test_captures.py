import numpy as np
import pytest

from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.files import read_frames
from scripts.benchmark import captures
from tests.rig import CLIPS, speech
from tests.rig.recorder import Recorder


def test_a_capture_has_the_size_asked_for_and_the_legs_that_it_claims(tmp_path, monkeypatch):
    monkeypatch.setattr(captures, "CALL_PACKETS", 400)
    path, recorder = tmp_path / "a.pcap", Recorder()
    count = captures.write_capture(path, [CLIPS / "genuine.wav"], 560_000)
    tracker = CallTracker(recorder, "a", {})
    with path.open("rb") as file:
        for frame in read_frames(file):
            tracker.feed(frame)
    tracker.close()
    assert path.stat().st_size == pytest.approx(560_000, rel=0.02)
    assert count == len(recorder.legs) == 6
    assert {leg.info.call_id for leg in recorder.legs} == {"call-0", "call-1", "call-2"}
    assert all(leg.ends == [{"packets": 405, "lost": 0}] for leg in recorder.legs)
    assert np.array_equal(recorder.legs[0].pcm[:16000], speech(seconds=2))

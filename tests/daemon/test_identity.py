"""What the speaker model adds to live calls, as syslog receives it."""

import subprocess
import uuid

import pytest

from agent.demo.phone import call_by_audiosocket
from tests.rig import CLIPS, speech
from tests.rig.daemon import RINGTRUE, daemon


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    store = tmp_path_factory.mktemp("voices") / "store.json"
    subprocess.run(
        [RINGTRUE, "enroll", "add", "--store", store, "The CFO", CLIPS / "genuine.wav"], check=True
    )
    with daemon(
        "audiosocket", extra=f'[models]\nenrollments = "{store}"\n[decision]\niss_threshold = 0.001'
    ) as up:
        yield up


def call(running, voice):
    call_id = str(uuid.uuid4())
    call_by_audiosocket(running.addresses["audiosocket"], call_id, speech(voice), 40)
    running.syslog.first(event="leg_end", call_id=call_id)
    return running.syslog.events(call_id=call_id)


def test_a_leg_above_the_iss_threshold_is_flagged(running):
    answer, flag, _ = call(running, "synthetic")
    assert (flag["event"], flag["detector"], flag["threshold"]) == ("iss_flag", "fused", 0.001)
    assert flag["iss"] == answer["iss"] > 0.001
    assert "sounds_like" not in answer


def test_an_enrolled_caller_is_named(running):
    events = call(running, "genuine")
    assert {event["sounds_like"] for event in events} == {"The CFO"}

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from agent.errors import InputError
from agent.ingest.sound import Line, SoundSource
from agent.media.audio import Audio, Channel
from agent.media.codecs.base import to_samples
from agent.settings import SoundSettings
from tests.rig import speech
from tests.rig.recorder import Recorder

ALSA = """
pcm.tap {{
    type plug
    slave {{ format S16_LE rate 8000 channels 2
        pcm {{ type file file /dev/null infile "{path}" slave.pcm null }} }}
    hint.description "tap"
}}
"""
LISTENER = """
from agent.ingest.sound import SoundSettings, SoundSource
from tests.rig import wait_for
from tests.rig.recorder import running

with running(SoundSource(SoundSettings("tap", channels=2))) as recorder:
    wait_for(lambda: recorder.legs and recorder.legs[0].seconds > 3)
print(*(leg.info.call_id for leg in recorder.legs), abs(recorder.legs[0].pcm).max())
"""


def test_a_line_is_cut_into_legs_at_long_silences():
    recorder = Recorder()
    line = Line(recorder, "tap#1", quiet_s=2)
    talk, quiet = to_samples(speech(seconds=3)), np.full(8000, 0.1, np.float32)  # An offset is no sound.
    for block in np.concatenate([quiet, talk, quiet, talk, quiet, quiet, quiet, talk]).reshape(-1, 800):
        line.feed(Audio(block, 8000, Channel("L16")))
    line.end()
    assert [(round(leg.seconds), len(leg.ends)) for leg in recorder.legs] == [(9, 1), (3, 1)]


def test_portaudio_gives_a_leg_for_the_channel_with_sound(tmp_path):
    """The device is ALSA's file plug-in. PortAudio lists devices once, so this needs a new process."""
    pytest.importorskip("sounddevice")
    pcm = np.tile(speech(), 20)
    (tmp_path / "tap.raw").write_bytes(np.column_stack([0 * pcm, pcm]).tobytes())
    (tmp_path / ".asoundrc").write_text(ALSA.format(path=tmp_path / "tap.raw"))
    output = subprocess.check_output(
        [sys.executable, "-c", LISTENER],
        env=os.environ | {"HOME": str(tmp_path)},
        cwd=Path(__file__).parents[2],
    )
    name, peak = output.split()
    assert name == b"tap#2"
    assert 0.5 < int(peak) / pcm.max() < 1.5


def test_a_missing_device_stops_the_start():
    pytest.importorskip("sounddevice")
    with pytest.raises(InputError, match=r"sound\.device: .*no such card"):
        SoundSource(SoundSettings("no such card"))

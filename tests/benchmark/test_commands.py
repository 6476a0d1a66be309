import pytest

from agent.errors import InputError
from agent.offline.cliplist import read_clips
from scripts.benchmark import commands, inputs
from scripts.benchmark.__main__ import DEMO


def test_no_two_clips_are_alike_and_each_keeps_its_label(tmp_path):
    clips = read_clips(inputs.write_clips(tmp_path / "clips", DEMO, 6))
    assert [clip.spoof for clip in clips] == [False, True] * 3
    assert len({clip.path.read_bytes() for clip in clips}) == 6


def test_small_and_large_inputs_are_run_by_the_real_commands():
    cases = [case._replace(sizes=(1, 2)) for case in commands.CASES if case.command in ("enroll", "audit")]
    small, large = commands.measure(DEMO, large=True, cases=cases)
    assert [row[1] for row in large.rows] == ["recordings of 30 s: 2", "legs in a log: 2"]
    assert float(small.rows[0][-1]) > 30  # Python with ONNX Runtime is no smaller.


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(InputError, match=r"audit failed: .*absent"):
        list(commands.measure(DEMO, False, [commands.Case("audit", "", (1, 1), lambda *_: ["absent"])]))

import pytest

from scripts.load import scenarios
from scripts.load.bench import Bench
from scripts.load.voices import Voice
from tests.rig import CLIPS, program


def test_new_calls_reach_the_other_agent_when_one_behind_kamailio_is_killed(tmp_path):
    pytest.importorskip("pjsua2")
    program("kamailio"), program("rsyslogd")
    with Bench(tmp_path, [Voice(CLIPS / "genuine.wav")]) as bench:
        scenarios.failover(bench)
    assert bench.passed

from scripts.load import scenarios
from scripts.load.trial import Trial
from scripts.load.voices import Voice
from tests.rig import CLIPS, program


def test_new_calls_reach_the_other_agent_when_one_behind_kamailio_is_killed(tmp_path):
    program("kamailio"), program("rsyslogd")
    with Trial(tmp_path, [Voice.read(CLIPS / "genuine.wav")]) as trial:
        scenarios.failover(trial)
    assert trial.passed

import functools

import pytest

from agent.cli import demo, main


@pytest.mark.parametrize("has_pjsua2", [True, False])
def test_the_demo_tells_the_voices_apart_in_syslog(capsys, monkeypatch, has_pjsua2):
    if has_pjsua2:
        pytest.importorskip("pjsua2")
    else:
        monkeypatch.setattr(demo.sip, "available", lambda: False)
    monkeypatch.setattr(demo, "call_by_sip", functools.partial(demo.call_by_sip, speed=8))
    assert main(["demo"]) == 0
    lines = capsys.readouterr().out.splitlines()
    ends = [line for line in lines if line.startswith("<30>1 ") and " leg_end - {" in line]
    assert ['"source":"sip"' in line for line in ends] == [True, True]
    assert f"[{'sip' if has_pjsua2 else 'siprec'}]" in lines[0]
    assert lines[-2].startswith("  genuine voice: bonafide after ")
    assert lines[-1].startswith("synthetic voice: spoof after ")

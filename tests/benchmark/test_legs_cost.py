from dataclasses import replace

from agent.media.formats import Format
from agent.offline.channels import CODECS
from scripts.benchmark import legs
from scripts.load.calls import WebSocketCall
from tests.rig import CLIPS


def test_the_daemon_and_its_legs_are_measured_and_what_cannot_run_says_so(monkeypatch):
    tiny = {"LEGS": 3, "TALK_S": 0.3, "SETTLE_S": 0.02, "WINDOW_S": 0.3, "CONFIGURATIONS": [("websocket",)]}
    for name, value in (tiny | {"WAYS": {WebSocketCall: ["pcmu", "pcma"]}}).items():
        monkeypatch.setattr(legs, name, value)
    monkeypatch.setitem(CODECS, "pcma", replace(CODECS["pcma"], form=Format("G723")))
    alone, each = legs.measure([CLIPS / "genuine.wav"])
    ((source, ready_s, pss_mb, rss_mb, load),) = alone.rows
    assert source == "websocket"
    assert 20 < float(pss_mb) <= float(rss_mb) < 1000
    assert min(float(ready_s), float(load)) > 0
    measured, absent = each.rows
    assert measured[:2] == ["websocket", "pcmu"]
    assert all(abs(float(cell)) < 100 for cell in measured[2:])
    assert absent[-1] == "not run: there is no decoder for G723"

import json
import re
from datetime import datetime, timezone

from hypothesis import given, settings
from hypothesis import strategies as st

from agent.events import cef
from agent.events.record import stamp
from tests.events.examples import example


def rendered(**fields):
    event = {
        "event": "commit",
        "id": "a-1",
        "leg": "l",
        "call_id": "c",
        "codec": "PCMU",
        "verdict": "spoof",
        **fields,
    }
    return cef.render(example(stamp(event, datetime.fromtimestamp(1.5, timezone.utc))))


def test_an_alarm_in_full():
    header, extension = rendered(caller="a=b\\|\n\x1bë", p_spoof=0.99, iss=None, table="g711").split("|8|")
    assert re.fullmatch(r"CEF:0\|Ringtrue\|Ringtrue\|[\d.]+\|commit\|commit spoof", header)
    assert extension == (
        r"rt=1500 externalId=a-1 suser=a\=b\\|\n\\x1bë outcome=spoof cs1=c cs1Label=call_id "
        "cs2=l cs2Label=leg cs3=PCMU cs3Label=codec cfp1=0.99 cfp1Label=p_spoof cfp3=1 cfp3Label=speech_s "
        'msg={"schema":1,"scores":{},"iss_scores":{},"table":"g711"}'
    )


@settings(derandomize=True)
@given(st.lists(st.characters() | st.sampled_from([" outcome=x", "\\", "\n", "\udcff"])).map("".join))
def test_a_callers_text_adds_no_key_and_no_line(text):
    line = rendered(caller=text, label=text)
    pairs = re.findall(r"(\w+)=((?:[^\\=]|\\.)*)(?: (?=\w+=)|$)", line)
    assert [key for key, _ in pairs if not key.startswith(("cs", "cfp"))] == [
        "rt",
        "externalId",
        "suser",
        "outcome",
        "msg",
    ]
    assert line.isprintable()
    assert json.loads(re.sub(r"\\(.)", r"\1", pairs[-1][1]))["label"] == json.loads(json.dumps(text))

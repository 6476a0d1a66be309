"""A real SIP stack as the recording client."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from agent.demo.ports import free_port
from agent.media.codecs.g711 import MU_LAW
from tests.rig import program
from tests.rig.answering import SPEECH, self_signed, serving

SESSIONS = 250
SCENARIO = Path(__file__).parents[2] / "rig/siprec.xml"


@pytest.mark.parametrize(
    "transport", ["u1", "t1", "tn", "l1"], ids=["udp", "tcp", "a connection each", "tls"]
)
def test_250_concurrent_sessions_each_have_two_legs(tmp_path, transport):
    if (
        transport == "l1"
        and "-TLS" not in subprocess.run([program("sipp"), "-v"], capture_output=True, text=True).stdout
    ):
        pytest.skip("this sipp was built without TLS")
    (tmp_path / "speech.ulaw").write_bytes(MU_LAW.compress(SPEECH[:1600]))
    with serving("siprec", tls=(tls := self_signed(tmp_path))) as agent:
        port = tls.port if transport == "l1" else agent.address.port
        command = f"127.0.0.1:{port} -t {transport} -i 127.0.0.1 -p {free_port()} -mp {free_port(4)}"
        command += f" -m {SESSIONS} -l {SESSIONS} -r {SESSIONS} -rp 100 -d 1500 -max_socket 1000 -timeout 60"
        keys = ["-tls_cert", tls.certificate, "-tls_key", tls.key] * (transport == "l1")
        sipp = [program("sipp"), "-sf", SCENARIO, "-nostdin", *command.split(), *keys]
        subprocess.run(sipp, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    found = sorted((leg.info.call_id, leg.info.details["direction"]) for leg in agent.legs)
    assert found == sorted(
        (f"recorded-{n + 1}", role) for n in range(SESSIONS) for role in ("caller", "callee")
    )
    assert sum(np.array_equal(leg.pcm[:800], SPEECH[:800]) for leg in agent.legs) == SESSIONS
    assert agent.events == []

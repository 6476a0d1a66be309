"""Real SIP stacks: sipp as the recording client, and Kamailio in front."""

import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from agent.demo.ports import free_port
from agent.media.codecs.g711 import MU_LAW
from scripts.load.programs import Kamailio
from tests.rig import program, wait_for
from tests.rig.answering import SPEECH, self_signed, serving

SESSIONS = 250
SCENARIO = Path(__file__).parents[2] / "rig/siprec.xml"


def record(folder, port, transport, sessions, *options):
    (folder / "speech.ulaw").write_bytes(MU_LAW.compress(SPEECH[:1600]))
    command = f"127.0.0.1:{port} -t {transport} -i 127.0.0.1 -p {free_port()} -mp {free_port(4)} -nostdin"
    command += f" -m {sessions} -l {sessions} -r {sessions} -rp 100 -d 1500"
    command += " -max_socket 1000 -timeout 60 -timeout_error"
    sipp = [program("sipp"), "-sf", SCENARIO, *command.split(), *options]
    subprocess.run(sipp, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def listening(address):
    with socket.socket() as connection:
        return connection.connect_ex(address) == 0


@pytest.mark.parametrize(
    "transport", ["u1", "t1", "tn", "l1"], ids=["udp", "tcp", "a connection each", "tls"]
)
def test_250_concurrent_sessions_each_have_two_legs(tmp_path, transport):
    if (
        transport == "l1"
        and "-TLS" not in subprocess.run([program("sipp"), "-v"], capture_output=True, text=True).stdout
    ):
        pytest.skip("this sipp was built without TLS")
    with serving("siprec", tls=(tls := self_signed(tmp_path))) as agent:
        if transport == "l1":
            record(tmp_path, tls.port, transport, SESSIONS, "-tls_cert", tls.certificate, "-tls_key", tls.key)
        else:
            record(tmp_path, agent.address.port, transport, SESSIONS)
        wait_for(
            lambda: all(leg.ends for leg in agent.legs)
        )  # Over UDP, sipp can finish ahead of the server.
    found = sorted((leg.info.call_id, leg.info.details["direction"]) for leg in agent.legs)
    assert found == sorted(
        (f"recorded-{n + 1}", role) for n in range(SESSIONS) for role in ("caller", "callee")
    )
    assert sum(np.array_equal(leg.pcm[:800], SPEECH[:800]) for leg in agent.legs) == SESSIONS
    assert agent.events == []


@pytest.mark.parametrize("transport", ["u1", "t1"], ids=["udp", "tcp"])
def test_the_manuals_kamailio_passes_over_a_server_that_is_full(tmp_path, transport):
    program("kamailio")
    with serving("siprec", max_calls=1) as small, serving("siprec") as large:
        kamailio = Kamailio(tmp_path, [small.address, large.address])
        kamailio.start()
        try:
            wait_for(lambda: listening(kamailio.address))
            record(tmp_path, kamailio.address.port, transport, sessions=4)
            assert [len(small.legs), len(large.legs)] == [2, 6]
            assert all(leg.ends for leg in small.legs + large.legs)  # Each BYE found its way.
        finally:
            kamailio.stop()

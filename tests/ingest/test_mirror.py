"""The mirror port, on a cable within a network namespace of the test's own."""

import ctypes
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from agent.errors import InputError
from agent.ingest.mirror import MirrorSource, ring
from agent.settings import MirrorSettings
from scripts.load.wire import ethernet, udp
from tests.ingest.capture.wire import PCM, ip, set_up, signal, sip, talk, tcp
from tests.rig import wait_for
from tests.rig.recorder import running

CLONE_NEWNET = 0x40000000


@pytest.fixture
def isolated():
    """Calls a function on a thread that has a network of its own, with two interfaces cabled together."""
    with ThreadPoolExecutor(1) as thread:
        if thread.submit(ctypes.CDLL(None).unshare, CLONE_NEWNET).result():
            pytest.skip("needs the right to make a network namespace")

        def call(function, *arguments):
            return thread.submit(function, *arguments).result()

        call(cable)
        yield call


def ip_link(command):
    path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    return subprocess.run(
        ["ip", "-d", "link", *command.split()], check=True, capture_output=True, env=path
    ).stdout


def cable():
    for command in ("add switch type veth peer name tap", "set switch up", "set tap up"):
        ip_link(command)
    wait_for(lambda: ip_link("show").count(b"state UP") == 2)


def mirror_out(packets, *tags):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind(("switch", 0))
        for packet in packets:
            switch.send(ethernet(packet, *tags))


def heard_whole(recorder):
    return wait_for(lambda: recorder.legs and len(recorder.legs[0].pcm) == len(PCM))


@pytest.mark.parametrize("tags", [(), (0x88A8, 0x8100)])
def test_a_mirrored_call_is_heard_and_ends_after_its_bye(isolated, monkeypatch, tags):
    monkeypatch.setattr("agent.ingest.capture.calls.LINGER_S", 0.3)
    with running(isolated(MirrorSource, MirrorSettings("tap"))) as recorder:
        assert b"promiscuity 1" in isolated(ip_link, "show tap")
        isolated(mirror_out, [*set_up(), *talk(), signal("BYE")], *tags)
        (leg,) = recorder.ended("call")
    assert (leg.info.details["source"], leg.info.details["caller"]) == ("mirror", "100")
    assert leg.ends == [{"packets": 150, "lost": 0}]
    assert np.array_equal(leg.pcm, PCM)
    assert b"promiscuity 0" in isolated(ip_link, "show tap")


@pytest.mark.parametrize(
    ("breaking", "mending", "detail"),
    [
        ("set tap down", "set tap up", "the interface was set down"),
        ("set switch down", "set switch up", "the link is down: the interface has no carrier"),
        ("delete tap", None, "the interface no longer exists"),
    ],
)
def test_it_reports_a_lost_link_and_listens_on_when_it_is_back(
    isolated, monkeypatch, breaking, mending, detail
):
    monkeypatch.setattr("agent.ingest.mirror.source.CHECK_S", 0)
    with running(isolated(MirrorSource, MirrorSettings("tap"))) as recorder:
        isolated(ip_link, breaking)
        recorder.reported(event="capture_fault", detail=detail)
        isolated(ip_link, mending) if mending else isolated(cable)
        wait_for(lambda: isolated(ip_link, "show").count(b"state UP") == 2)
        wait_for(lambda: b"promiscuity 1" in isolated(ip_link, "show tap"))
        isolated(mirror_out, [*set_up(), *talk()])
        assert heard_whole(recorder)


def test_frames_that_cannot_be_read_are_reported_with_their_kind(isolated):
    with running(isolated(MirrorSource, MirrorSettings("tap"))) as recorder:
        isolated(mirror_out, [ip(bytes(99), protocol=50)] * 100 + talk())
        heard_whole(recorder)
    assert "IPsec (ESP): 100" in recorder.reported(event="capture_fault")["detail"]


@pytest.mark.parametrize("hosts", [(), ("2001:db8::1", "2001:db8::2")], ids=["IPv4", "IPv6"])
def test_the_kernel_drops_bulk_traffic_and_keeps_all_that_may_be_a_call(isolated, hosts):
    binary, accented = b"\x17\3\3" + b"\xe9" * 999, "é".encode() + sip("BYE")
    segments = [(binary, 5060), (sip("INVITE"), 443), (accented, 5070), (b"\n", 5070)]
    kept = [ip(tcp(data, 0, port=port), *hosts, protocol=6) for data, port in segments]
    datagrams = [(sip("INVITE"), 53), (b"\x80" + binary, 800), (binary, 37008)]
    kept += [ip(udp(data, 40000, port), *hosts) for data, port in datagrams]
    kept += [ip(binary, *hosts, protocol=47), ip(b"\0\x35" + binary, fragment=9)]
    dropped = [ip(tcp(data, 0, port=443), *hosts, protocol=6) for data in (binary, b"")]
    dropped += [ip(udp(binary, 443, 40000), *hosts), ip(binary, *hosts, protocol=58 if hosts else 1)]
    tap, frames = isolated(ring.Ring, "tap"), []
    isolated(mirror_out, dropped + kept)
    wait_for(lambda: frames.extend(tap.read()) or ethernet(kept[-1]) in frames)
    tap.close()
    assert [packet for packet in dropped + kept if ethernet(packet) in frames] == kept


def test_frames_that_the_kernel_dropped_are_reported(isolated, monkeypatch):
    monkeypatch.setattr(ring, "BLOCKS", 1)
    source = isolated(MirrorSource, MirrorSettings("tap"))
    isolated(mirror_out, talk() * 10)
    with running(source) as recorder:
        pass
    assert recorder.reported(event="capture_fault")["dropped"] > 100


def test_the_ring_is_used_round_and_round(isolated, monkeypatch):
    monkeypatch.setattr(ring, "BLOCKS", 3)
    tap, frames = isolated(ring.Ring, "tap"), talk()
    for frame in frames[:10]:
        isolated(mirror_out, [frame])
        wait_for(lambda frame=frame: ethernet(frame) in tap.read())
    tap.close()


def test_an_interface_that_does_not_exist_stops_the_start():
    with pytest.raises(InputError, match="'absent0'"):
        MirrorSource(MirrorSettings("absent0"))


def test_an_empty_interface_is_a_mistake_in_the_settings():
    with pytest.raises(ValueError, match="interface"):
        MirrorSettings("")

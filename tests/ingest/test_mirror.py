"""The mirror port, on a cable within a network namespace of the test's own."""

import ctypes
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from agent.errors import InputError
from agent.ingest.mirror import MirrorSettings, MirrorSource, ring
from scripts.load.wire import ethernet
from tests.ingest.capture.wire import PCM, set_up, signal, talk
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

        for command in ("add switch type veth peer name tap", "set switch up", "set tap up"):
            call(ip_link, command)
        yield call


def ip_link(command):
    path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    return subprocess.run(
        ["ip", "-d", "link", *command.split()], check=True, capture_output=True, env=path
    ).stdout


def mirror_out(packets, *tags):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind(("switch", 0))
        for packet in packets:
            switch.send(ethernet(packet, *tags))


@pytest.mark.parametrize("tags", [(), (0x88A8, 0x8100)])
def test_a_mirrored_call_is_heard_and_ends_after_its_bye(isolated, tags):
    with running(isolated(MirrorSource, MirrorSettings("tap"))) as recorder:
        assert b"promiscuity 1" in isolated(ip_link, "show tap")
        isolated(mirror_out, [*set_up(), *talk(), signal("BYE")], *tags)
        (leg,) = recorder.ended("call")
    assert (leg.info.details["source"], leg.info.details["caller"]) == ("mirror", "100")
    assert leg.ends == [{"packets": 150, "lost": 0}]
    assert np.array_equal(leg.pcm, PCM)
    assert b"promiscuity 0" in isolated(ip_link, "show tap")


def test_it_reports_a_link_that_goes_down_and_listens_on_when_it_is_back(isolated):
    with running(isolated(MirrorSource, MirrorSettings("tap"))) as recorder:
        isolated(ip_link, "set tap down")
        assert "down" in recorder.reported(event="capture_fault")["detail"]
        isolated(ip_link, "set tap up")
        wait_for(lambda: b"state UP" in isolated(ip_link, "show switch"))
        isolated(mirror_out, [*set_up(), *talk(), signal("BYE")])
        assert recorder.ended("call")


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

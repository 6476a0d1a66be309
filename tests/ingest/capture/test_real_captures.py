"""Captures of real equipment, against tshark's counts and FFmpeg's decoders."""

import csv

import numpy as np
import pytest

from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.files import read_frames
from agent.media.codecs import amr
from tests.media.sounds import decode_all, ffmpeg_decode, level, likeness, run
from tests.rig.recorder import Recorder

OURS_DIFFER = {
    # The SSRC changes with the codec. tshark starts new streams, but each direction is still one leg.
    "codec-negotiation.pcap": (2, 604, 0),
    # An event's last packet is sent three times, which tshark counts as a negative loss.
    "dtmf_2833_1.pcap": (1, 8, 0),
    # Once SDP offers T.38, tshark stops counting, though 27 more G.711 packets follow.
    "FAX-Call-t38-CA-TDM-SIP-FB-1.pcap": (2, 1330, 1712),
    # 15 packets are H.263 video, and two SSRCs share one path. A lone first packet proves nothing.
    "rtp.pcapng": (3, 53, 0),
    # One direction was captured twice. The 969 duplicates hide 16 real losses from tshark.
    "sample1_ipv4_amr-nb.pcap": (6, 1494, 16),
}


def legs_of(shared, name):
    recorder = Recorder()
    tracker = CallTracker(recorder, name, {}, name)
    with (shared / "captures" / name).open("rb") as file:
        for frame in read_frames(file):
            tracker.feed(frame)
    tracker.close()
    return recorder.legs


def payloads_of(shared, name, condition):
    options = [
        "-o",
        "rtp.heuristic_rtp:TRUE",
        "-Y",
        f"rtp && {condition}",
        "-T",
        "fields",
        "-e",
        "udp.payload",
    ]
    lines = run("tshark", "-n", "-r", shared / "captures" / name, *options).split()
    return [bytes.fromhex(line.decode())[12:] for line in lines]


def test_every_capture_gives_tsharks_streams_packets_and_losses(shared):
    with (shared / "captures" / "captures.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    expected = {
        row["file"]: tuple(int(row[f"tshark_{key}"]) for key in ("streams", "packets", "lost"))
        for row in rows
    }
    found = {}
    for name in expected:
        ends = [leg.ends[0] for leg in legs_of(shared, name) if leg.ends[0]["packets"]]
        found[name] = (len(ends), sum(end["packets"] for end in ends), sum(end["lost"] for end in ends))
    assert found == expected | OURS_DIFFER


@pytest.mark.parametrize(
    ("name", "port", "options", "least"),
    [
        ("sip-rtp-g711.pcap", 27942, "-f mulaw -ar 8000", 0.99999),
        ("g711a.pcap", 5000, "-f alaw -ar 8000", 0.99999),
        ("sip-rtp-g722.pcap", 17472, "-f g722", 0.99999),
        ("sip-rtp-g729a.pcap", 28120, "-f g729", 0.97),
        ("amrwb-speexwb-sll2.pcapng", 39024, "-f amr", 0.95),
    ],
)
def test_a_legs_audio_is_what_tshark_and_ffmpeg_make_of_it(shared, name, port, options, least):
    payloads = payloads_of(shared, name, f"udp.srcport == {port}")
    coded = (
        b"#!AMR-WB\n" + b"".join(payload[1:] for payload in payloads) if "amr" in name else b"".join(payloads)
    )
    (leg,) = [leg for leg in legs_of(shared, name) if f":{port} >" in leg.info.details["rtp"]]
    assert likeness(leg.pcm, ffmpeg_decode(coded, options)) > least


def test_a_mobile_networks_bandwidth_efficient_amr_decodes(shared):
    payloads = payloads_of(shared, "sample1_ipv4_amr-nb.pcap", "rtp.ssrc == 0x71008205")
    heard = decode_all(amr.AmrDecoder(amr.NARROW, octet_aligned=False), payloads).astype(float)
    assert len(heard) == 279 * 160
    assert level(heard) > 100
    assert np.corrcoef(heard[1:], heard[:-1])[0, 1] > 0.7  # Speech, not the noise that misplaced bits give.


def test_zrtp_legs_are_deferred_before_there_is_speech_to_score(shared):
    legs = legs_of(shared, "Asterisk_ZFONE_XLITE.pcap")
    assert [leg.abandoned for leg in legs] == [[{"reason": "encrypted"}]] * 3
    assert max(leg.seconds for leg in legs) < 0.25


@pytest.mark.parametrize(
    ("name", "call_id", "codec"),
    [
        ("ipip.pcap", "1RLuVzzBClYCf2", "PCMU"),
        ("ipv6frag.pcap", "71846-1647924829-397430@fd17:625c:f037:2:a00:27ff:feb9:1521", "AMR-WB"),
    ],
)
def test_signalling_in_tunnels_and_fragments_is_followed_and_its_lack_of_media_reported(
    shared, name, call_id, codec
):
    (leg,) = legs_of(shared, name)
    assert (leg.info.call_id, leg.info.codec, leg.abandoned) == (call_id, codec, [{"reason": "no_media"}])

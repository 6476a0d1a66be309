import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.media.audio import Channel
from agent.media.codecs import amr, g711, g722, g729
from agent.media.formats import STATIC_FORMATS, Format
from agent.media.rtpstream import RtpStream
from tests.ingest.capture.wire import PAYLOADS, PCM, hear, packets_of, rtp
from tests.media.sounds import level, likeness, speech
from tests.rig.recorder import RecordedLeg


def assert_intact(leg, packets=150):
    assert np.array_equal(leg.pcm, PCM)
    assert (leg.ends, leg.abandoned) == ([{"packets": packets, "lost": 0}], [])
    assert not any(audio.channel.loss for audio in leg.audio)


def test_numbers_and_timestamps_wrap_around():
    assert_intact(hear(packets_of(PAYLOADS, sequence=65500, timestamp=2**32 - 8000)))


def test_doubled_and_swapped_packets_change_nothing():
    packets = packets_of(PAYLOADS)
    packets[10:14] = packets[13:9:-1]
    assert_intact(hear(packet for packet in packets for _ in range(2)))


@pytest.mark.parametrize("ssrc", [7, 8])
@pytest.mark.parametrize("sequence", [0, 1060, 1080, 1500, 30000])
@pytest.mark.parametrize("timestamp", [5000 + 75 * 160, 0, 2**31])
def test_a_new_ssrc_or_numbering_is_no_loss(ssrc, sequence, timestamp):
    rest = packets_of(PAYLOADS[75:], sequence=sequence, timestamp=timestamp, ssrc=ssrc)
    assert_intact(hear(packets_of(PAYLOADS[:75]) + rest))


def test_lost_packets_are_concealed_counted_and_measured():
    leg = hear(packet for n, packet in enumerate(packets_of(PAYLOADS)) if n % 10 != 5)
    assert leg.ends == [{"packets": 135, "lost": 15}]
    assert len(leg.pcm) == len(PCM)
    assert level(leg.pcm.reshape(-1, 160)[5::10]) > 0.4 * level(PCM.reshape(-1, 160)[5::10])
    assert (leg.audio[-1].channel.loss, leg.audio[-1].channel.bitrate_bps) == (0.1, 64000)


def test_measured_loss_follows_the_last_few_seconds():
    leg = hear(packet for n, packet in enumerate(packets_of(PAYLOADS * 4)) if n > 150 or n % 5 != 2)
    assert (leg.audio[20].channel.loss, leg.audio[-1].channel.loss) == (pytest.approx(0.2, abs=0.02), 0)


def test_each_packet_is_decoded_as_its_own_payload_type_says():
    payloads = [PAYLOADS[:50], g711.A_LAW.encode(PCM)[50:100], g722.encode(speech(16000))[100:]]
    packets = packets_of([payload for part in payloads for payload in part])
    leg = hear(packet._replace(payload_type=(0, 8, 9)[n // 50]) for n, packet in enumerate(packets))
    heard = [(audio.channel.codec, audio.rate) for audio in leg.audio]
    assert heard == [("PCMU", 8000)] * 10 + [("PCMA", 8000)] * 10 + [("G722", 16000)] * 10
    assert likeness(leg.pcm[:16000], PCM[:16000]) > 0.999


@pytest.mark.parametrize(
    "between",
    [[], [(13, b"\x40")], [(101, b"\x01\x0a\x00\xa0")] * 8, [(96, b"\x01\x0a\x00\xa0")] * 40, [(0, b"")]],
    ids=["suppression", "comfort noise", "DTMF", "DTMF that was never agreed", "keep-alive"],
)
def test_a_pause_is_silence_and_not_loss(between):
    others = [
        packets_of([data], kind, sequence=1075 + n, timestamp=17000)[0]
        for n, (kind, data) in enumerate(between)
    ]
    rest = packets_of(PAYLOADS[75:], sequence=1075 + len(between), timestamp=17000 + 2400)
    leg = hear(packets_of(PAYLOADS[:75]) + others + rest, {101: Format("telephone-event")})
    assert np.array_equal(leg.pcm, np.insert(PCM, 12000, np.zeros(2400)))
    assert (leg.ends, leg.abandoned) == ([{"packets": 150 + len(between), "lost": 0}], [])


@pytest.mark.parametrize(("name", "bitrate_bps"), [("AMR", 12200), ("G729", 8000)])
def test_a_codecs_own_silence_frames_lower_neither_its_bitrate_nor_its_length(name, bitrate_bps):
    pcm = np.concatenate([speech(seconds=1), np.zeros(4000, np.int16), speech(seconds=1)])
    payloads = amr.encode(pcm, amr.NARROW, 12200, dtx=True) if name == "AMR" else g729.encode(pcm, dtx=True)
    sent = [packet for packet in packets_of(payloads, 96) if packet.payload not in (b"", b"\xf0\x7c")]
    leg = hear(
        [p._replace(sequence=n) for n, p in enumerate(sent)], {96: Format(name, parameters="octet-align=1")}
    )
    assert len(sent) < len(payloads)
    assert leg.seconds == pytest.approx(2.5, abs=0.03)
    assert leg.audio[-1].channel.bitrate_bps == pytest.approx(bitrate_bps, rel=0.03)
    assert (leg.ends[0]["lost"], leg.abandoned) == (0, [])


@pytest.mark.parametrize("ticks", [0, 80, 320, 960])
def test_a_senders_wrong_clock_does_not_chop_up_the_voice(ticks):
    assert_intact(hear(packets_of(PAYLOADS, ticks=ticks)))


@pytest.mark.parametrize("tag_bytes", [4, 10, 16])
def test_srtp_is_recognised_without_signalling(tag_bytes):
    rng = np.random.default_rng(0)
    leg = hear(packets_of([rng.bytes(160 + tag_bytes) for _ in range(150)]))
    assert leg.abandoned == [{"reason": "encrypted"}]
    assert leg.seconds < 0.2
    assert leg.ends == [{"packets": 150, "lost": 0}]


@pytest.mark.parametrize(("payload_type", "cause"), [(4, "G723"), (99, "payload type 99"), (3, "GSM")])
@pytest.mark.parametrize("count", [3, 150])
def test_what_cannot_be_decoded_is_deferred_and_not_guessed(payload_type, cause, count):
    leg = hear(packets_of(PAYLOADS[:count], payload_type))
    (abandoned,) = leg.abandoned
    assert abandoned["reason"] == "codec"
    assert cause in abandoned["detail"]
    assert not leg.audio


def test_one_bad_packet_is_concealed():
    packets = packets_of(g729.encode(speech()), 18)
    packets[50] = packets[50]._replace(payload=b"short")
    leg = hear(packets)
    assert (leg.seconds, leg.abandoned) == (pytest.approx(3), [])


def test_a_leg_that_no_longer_listens_is_not_decoded_but_its_time_is_counted():
    leg = RecordedLeg(None)
    stream = RtpStream(leg, STATIC_FORMATS)
    for n, packet in enumerate(packets_of(PAYLOADS)):
        leg.listening = n < 24
        if n != 60:
            stream.receive(rtp(packet))
    stream.end()
    assert (leg.seconds, leg.skipped_s) == pytest.approx((0.5, 2.5))
    assert leg.ends == [{"packets": 149, "lost": 1}]


CHANGES = {
    "lose": lambda packet: [],
    "double": lambda packet: [packet, packet],
    "mark": lambda packet: [packet._replace(marker=True)],
    "shorten": lambda packet: [packet._replace(payload=packet.payload[:80])],
    "stray": lambda packet: [packet._replace(ssrc=9), packet],
    "echo": lambda packet: [
        packet,
        packet._replace(
            sequence=packet.sequence - 7 & 0xFFFF, timestamp=packet.timestamp - 1120 & 0xFFFFFFFF
        ),
    ],
    "noise": lambda packet: [packet._replace(payload_type=13, payload=b"\x40")],
    "a-law": lambda packet: [packet._replace(payload_type=8)],
    "unknown": lambda packet: [packet._replace(payload_type=99)],
}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.dictionaries(st.integers(0, 79), st.sampled_from(list(CHANGES))),
    st.integers(65400, 65535),
    st.integers(2**32 - 20_000, 2**32 - 1),
)
def test_runs_of_packets_give_just_what_single_packets_give(changes, sequence, timestamp):
    packets = packets_of(PAYLOADS[:80], sequence=sequence, timestamp=timestamp)
    packets = [
        sent for n, p in enumerate(packets) for sent in (CHANGES[changes[n]](p) if n in changes else [p])
    ]
    stream = RtpStream(singly := RecordedLeg(None), STATIC_FORMATS)
    for packet in packets:
        stream.push(packet)
    stream.end()
    in_runs = hear(packets)
    assert np.array_equal(in_runs.pcm, singly.pcm)
    assert [audio.channel for audio in in_runs.audio] == [audio.channel for audio in singly.audio]
    assert (in_runs.ends, in_runs.abandoned) == (singly.ends, singly.abandoned)


def with_repeats(payloads, repeats, band):
    """Octet-aligned packets, each of which begins with as many earlier frames as `repeats` gives for it."""
    packets = []
    for n, packet in enumerate(packets_of(payloads, 96, band.frame)):
        frames = payloads[max(0, n - repeats(n)) : n + 1]
        contents = bytes(frame[1] | 0x80 for frame in frames[:-1]) + frames[-1][1:2]
        payload = b"\xf0" + contents + b"".join(frame[2:] for frame in frames)
        packets.append(
            packet._replace(payload=payload, timestamp=packet.timestamp - (len(frames) - 1) * band.frame)
        )
    return packets


@pytest.mark.parametrize(
    ("name", "band", "bitrate_bps"), [("AMR", amr.NARROW, 12200), ("AMR-WB", amr.WIDE, 12650)]
)
@pytest.mark.parametrize(
    ("repeats", "lost"),
    [(lambda n: 1, ()), (lambda n: 3, ()), (lambda n: n // 20 % 2 * 3, ()), (lambda n: 2, (30, 50, 51))],
    ids=["one", "three", "now and then", "covering losses"],
)
def test_redundant_amr_frames_are_played_once(name, band, bitrate_bps, repeats, lost):
    payloads = amr.encode(speech(band.rate, seconds=1.5), band, bitrate_bps)
    formats = {96: Format(name, band.rate, parameters="octet-align=1")}
    leg = hear((p for n, p in enumerate(with_repeats(payloads, repeats, band)) if n not in lost), formats)
    assert np.array_equal(leg.pcm, hear(packets_of(payloads, 96, band.frame), formats).pcm)
    assert leg.audio[-1].channel == Channel(name, bitrate_bps)
    assert leg.ends == [{"packets": 75 - len(lost), "lost": len(lost)}]


@pytest.mark.parametrize("ticks", [0, 80])
def test_a_wrong_clock_is_not_taken_for_redundancy(ticks):
    packets = packets_of(amr.encode(speech(), amr.NARROW, 12200), 96, ticks)
    assert hear(packets, {96: Format("AMR", parameters="octet-align=1")}).seconds == pytest.approx(3, abs=0.1)


def test_rfc_2198_copies_are_not_played():
    payloads = [b"\x80\x02\x80\xa0\0" + PAYLOADS[n - 1] + payload for n, payload in enumerate(PAYLOADS)]
    assert_intact(hear(packets_of(payloads, 96), {96: Format("red")}))


def test_a_codec_that_fails_in_mid_call_reaches_the_leg():
    packets = packets_of(PAYLOADS)
    leg = hear(packets[:75] + [packet._replace(payload_type=4) for packet in packets[75:]])
    assert leg.abandoned == [{"reason": "codec", "detail": "there is no decoder for G723"}]


def test_a_decoder_that_breaks_costs_only_its_leg(monkeypatch):
    monkeypatch.setattr(g729.G729Decoder, "decode", lambda *_: 1 / 0)
    leg = hear(packets_of([bytes(20)] * 9, 18))
    assert ([each["reason"] for each in leg.abandoned], leg.ends) == (["error"], [{"packets": 9, "lost": 0}])


def test_the_leg_is_told_the_time_at_first_and_after_a_hold_but_not_after_a_loss():
    stream = RtpStream(leg := RecordedLeg(None), STATIC_FORMATS)
    packets = packets_of(PAYLOADS[:75]) + packets_of(PAYLOADS[75:], sequence=1075, timestamp=17000 + 80_000)
    for packet in packets[:20] + packets[22:]:
        stream.receive(rtp(packet), 100 + (packet.timestamp - 5000) / 8000)
    stream.end()
    assert np.allclose(leg.alignments, [(0, 100), (2, 111.5)])

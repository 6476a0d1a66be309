import numpy as np
import pytest

from agent.errors import InputError
from agent.media.codecs.base import to_samples
from agent.offline.channels import CODECS, Route, random_route
from tests.ingest.capture.wire import hear, packets_of
from tests.media.sounds import likeness, speech

SPEECH = to_samples(speech(16000))


def transmit(name, samples=SPEECH, seed=0):
    return Route.parse(name).transmit(samples, np.random.default_rng(seed))


@pytest.mark.parametrize(
    "name", ["clean", "pcm8", "amr-nb:12200+pcmu/loss10-burst", "opus:9000/loss5+g729+pcma"]
)
def test_a_name_prints_back_the_same(name):
    assert str(Route.parse(name)) == name


@pytest.mark.parametrize(
    ("name", "cause"),
    [("g999", "unknown codec"), ("amr-nb:12000", "12200"), ("pcmu/loss90", "limit"), ("pcmu+", "form")],
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(InputError, match=cause):
        Route.parse(name)


def test_clean_audio_is_untouched():
    assert np.array_equal(transmit("clean").samples, SPEECH)


@pytest.mark.parametrize("name", [name for name in CODECS if name not in ("clean", "evs")])
def test_a_route_gives_the_speech_and_channel_that_the_daemon_gets_from_its_packets(name):
    codec, audio = CODECS[name], transmit(name)
    sent = speech(audio.rate)
    leg = hear(packets_of(codec.encode(sent, codec.usual_bps), 96, codec.form.clock // 50), {96: codec.form})
    assert audio.seconds == 3
    assert likeness(audio.samples, sent) > 0.6
    assert likeness(audio.samples, leg.pcm) > 0.85
    assert audio.channel.codec == leg.audio[-1].channel.codec
    assert audio.channel.bitrate_bps == pytest.approx(leg.audio[-1].channel.bitrate_bps, rel=0.02)
    assert audio.channel.bitrate_bps == pytest.approx(codec.usual_bps, rel=0.2)


def test_only_the_last_hop_shows_in_the_channel():
    audio = transmit("amr-nb:4750/loss20+pcma")
    assert (audio.channel.codec, audio.channel.bitrate_bps, audio.channel.loss) == ("PCMA", 64000, 0)
    assert likeness(audio.samples, transmit("amr-nb:4750+pcma").samples) < 0.95


@pytest.mark.parametrize(("suffix", "mean_run"), [("", 1.25), ("-burst", 3)])
def test_loss_has_the_share_and_the_runs_that_were_asked_for(suffix, mean_run):
    lost = Route.parse(f"pcmu/loss20{suffix}").hops[0]._losses(50_000, np.random.default_rng(0))
    assert lost.mean() == pytest.approx(0.2, abs=0.01)
    assert lost.sum() / (np.diff(lost.astype(int)) == 1).sum() == pytest.approx(mean_run, rel=0.05)


def test_the_seed_decides_which_packets_are_lost():
    first, again, other = (transmit("pcmu/loss10", seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)


@pytest.mark.parametrize("length", [0, 1, 321])
def test_the_shortest_audio_passes(length):
    assert len(transmit("g729+amr-wb/loss10", SPEECH[:length]).samples) == pytest.approx(length, abs=1)


def test_random_routes_are_mostly_what_phone_calls_take():
    rng = np.random.default_rng(0)
    routes = [random_route(rng) for _ in range(2000)]
    g711 = [route for route in routes if route.hops[-1].codec in ("pcmu", "pcma")]
    assert len(g711) == pytest.approx(1000, abs=80)
    assert np.mean([len(route.hops) > 1 for route in g711]) == pytest.approx(0.5, abs=0.05)
    assert np.mean(["loss" in str(route) for route in routes]) == pytest.approx(0.25, abs=0.03)
    assert all(Route.parse(str(route)) == route for route in routes)

"""Which calibration tables there are, and the simulated routes that each is fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from agent.decide.tables import Scope
from agent.errors import InputError
from agent.media.audio import Channel
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.trials import Trial


@dataclass(frozen=True)
class Family:
    """A codec in one band of bitrates."""

    name: str
    codecs: tuple[str, ...]
    routes: str
    bitrate_bps: tuple[float, float] = Scope(()).bitrate_bps
    recorded: bool = False
    """Whether it is a format of files, which lose no packets."""

    @property
    def loss_bands(self) -> dict[str, tuple[float, float]]:
        return {"": Scope(()).loss} if self.recorded else LOSS_BANDS

    def can_be_simulated(self) -> bool:
        """False for EVS without its library."""
        try:
            Route.parse(self.routes.split()[0]).require_codecs()
        except InputError:
            if self.codecs != ("EVS",):
                raise
            return False
        return True


FILES = ("MP3", "AAC", "VORBIS", "WMA")

# Audio on a wire has often crossed a mobile codec before, and nothing on the leg tells of that.
FAMILIES = (
    Family(
        "g711",
        ("PCMU", "PCMA", "L16"),
        "pcmu amr-nb+pcma pcma amr-wb+pcmu clean pcmu amr-nb:5900+pcmu pcmu pcma gsm+pcma pcma g729+pcmu "
        "pcmu opus:16000+pcmu pcma clean amr-nb/loss5-burst+pcma",
    ),
    Family("g722", ("G722",), "g722 amr-wb+g722 amr-nb+pcmu+g722"),
    Family("g729", ("G729",), "g729 g729 amr-nb+g729"),
    Family("gsm", ("GSM",), "gsm gsm amr-nb+gsm"),
    Family("amr-low", ("AMR",), "amr-nb:4750 amr-nb:5900 amr-nb:6700", (0, 7000)),
    Family("amr-high", ("AMR",), "amr-nb:7400 amr-nb:12200 amr-nb:12200", (7000, 1e9)),
    Family("amr-wb-low", ("AMR-WB",), "amr-wb:6600 amr-wb:8850 amr-nb+amr-wb:8850", (0, 12000)),
    Family("amr-wb-high", ("AMR-WB",), "amr-wb:12650 amr-wb:23850 amr-nb+amr-wb:12650", (12000, 1e9)),
    Family("opus-low", ("OPUS",), "opus:8000 opus:12000 amr-nb+opus:12000", (0, 14000)),
    Family("opus-high", ("OPUS",), "opus:16000 opus:32000 amr-nb+pcmu+opus:24000", (14000, 1e9)),
    Family("speex-low", ("SPEEX",), "speex-wb:9800 speex-wb:12800 speex-nb:8000", (0, 14000)),
    Family("speex-high", ("SPEEX",), "speex-wb:16800 speex-wb:27800 speex-nb:15000", (14000, 1e9)),
    Family("evs", ("EVS",), "evs:9600 evs:13200 evs:24400 amr-nb+evs:13200"),
    Family("file-low", FILES, "pcmu+mp3:8000 pcma+aac:12000 amr-nb+pcmu+mp3:8000", (0, 14000), True),
    Family("file-mid", FILES, "pcmu+mp3:16000 pcma+aac:16000 amr-nb+pcmu+mp3:24000", (14000, 28000), True),
    Family("file-high", FILES, "pcmu+mp3:32000 mp3:64000 pcma+aac:32000 amr-nb+pcmu+mp3", (28000, 1e9), True),
    Family("adpcm", ("G726", "ADPCM"), "pcmu+g726 pcma+g726:24000 amr-nb+g726", (24000, 1e9), True),
)
LOSS_BANDS = {"": (0.0, 0.04), "/loss10": (0.04, 0.15), "/loss20": (0.15, 2.0)}


@dataclass(frozen=True)
class Slot:
    """The place of one table."""

    family: str
    loss: str
    scope: Scope

    @property
    def name(self) -> str:
        return self.family + self.loss


SLOTS = tuple(
    Slot(family.name, loss, Scope(family.codecs, family.bitrate_bps, band))
    for family in FAMILIES
    for loss, band in family.loss_bands.items()
)


def slot_of(channel: Channel) -> Slot:
    """A codec that no family names gets a table of its own."""
    own = Slot(channel.codec.lower(), "", Scope((channel.codec.upper(),)))
    return next((slot for slot in SLOTS if slot.scope.covers(channel)), own)


def simulated(clips: Sequence[Clip], per_table: int) -> Iterator[Trial]:
    """Every clip over lossless G.711, the commonest channel, and some of each class for every other table."""
    rng = np.random.default_rng(0)
    classes = [[clip for clip in clips if clip.spoof == spoof] for spoof in (False, True)]
    for family in filter(Family.can_be_simulated, FAMILIES):
        for loss in family.loss_bands:
            names = [
                name + loss + burst
                for burst in ("", "-burst" if loss else "")
                for name in family.routes.split()
            ]
            for members in classes:
                count = len(members) if family is FAMILIES[0] and not loss else per_table // 2
                for index, name in zip(rng.permutation(len(members))[:count], cycle(names)):
                    yield Trial((members[index],), Route.parse(name))

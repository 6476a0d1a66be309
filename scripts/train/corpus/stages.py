"""The stages, in the order that they depend on each other. Each writes the list of its name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from agent.errors import InputError

from . import copies, debian, degraded, halves, listed, suppressors, tts
from .clones import Clones
from .store import Corpus, Row, read_table
from .texts import Texts

RECORDED = ("sources", "further", "more", "debian")

COPIES = (
    copies.Recipe("mimi", 3.0),
    copies.Recipe("lyra", 1.0),
    copies.Recipe("hifigan", 1.3),
    copies.Recipe("nsf", 0.3),
    copies.Recipe("world", 0.3),
    copies.Recipe("world_vc", 0.3, keeps_voice=False),
    copies.Recipe("griffin_lim", 0.3),
)
DENOISED = (copies.Recipe("rnnoise", 0.8), copies.Recipe("dtln", 0.8), copies.Recipe("deepfilternet", 0.8))
TTS_CLIPS = {"kokoro": 250, "piper": 240, "festival": 100, "flite": 100, "espeak": 100}


@dataclass(frozen=True)
class Site:
    corpus: Corpus
    clones: Clones
    packages: debian.Packages

    def recorded(self) -> list[Row]:
        """Every clip that was not made here. With only some of them, other clips would be chosen."""
        if missing := [name for name in RECORDED if not self.corpus.has(name)]:
            raise InputError(f"first build the stages {' '.join(missing)}")
        return [row for name in RECORDED for row in self.corpus.rows(name)]


def load_vocoder(name: str, clones: Clones) -> copies.Vocoder:
    from .vocoders import lyra, mel, mimi, nsf, world  # here, as other stages need none of their libraries

    plain: dict[str, copies.Vocoder] = {
        "world": world.copy,
        "world_vc": world.convert,
        "griffin_lim": mel.griffin_lim,
    }
    neural: dict[str, Callable[[Clones], copies.Vocoder]] = {
        "mimi": lambda _: mimi.Mimi(),
        "lyra": lyra.Lyra,
        "hifigan": mel.HifiGan,
        "nsf": nsf.Nsf,
    }
    return plain.get(name) or neural[name](clones)


def load_engine(name: str, clones: Clones) -> tts.Engine:
    programs: dict[str, tts.Engine] = {"festival": tts.festival, "flite": tts.flite, "espeak": tts.espeak}
    if name in programs:
        return programs[name]
    from .neural_tts import Kokoro, Piper

    return Kokoro(clones) if name == "kokoro" else Piper()


def _copy(recipe: copies.Recipe, site: Site) -> None:
    rows = site.recorded()
    copies.build(site.corpus, recipe, load_vocoder(recipe.name, site.clones), rows)


def _denoise(recipe: copies.Recipe, site: Site) -> None:
    loaders: dict[str, Callable[[], suppressors.Suppressor]] = {
        "rnnoise": lambda: suppressors.rnnoise,
        "dtln": lambda: suppressors.Dtln(site.clones),
        "deepfilternet": suppressors.DeepFilterNet,
    }
    rows = site.recorded()
    suppressors.build(site.corpus, recipe, loaders[recipe.name](), rows)


def _speak(name: str, site: Site) -> None:
    tts.build(site.corpus, name, load_engine(name, site.clones), Texts(site.clones), TTS_CLIPS[name])


def _halve(site: Site) -> None:
    train = [row for row in site.recorded() if row["split"] == "train"]
    halves.build(site.corpus, read_table(listed.SOURCES), train)


STAGES: dict[str, Callable[[Site], object]] = {
    "sources": lambda site: listed.build(site.corpus, site.clones, "sources", read_table(listed.SOURCES)),
    "further": lambda site: listed.build(site.corpus, site.clones, "further", read_table(listed.FURTHER)),
    "more": lambda site: listed.build(site.corpus, site.clones, "more", read_table(listed.MORE)),
    "debian": lambda site: debian.build_speech(site.corpus, site.packages),
    "halves": _halve,
    "music": lambda site: debian.build_sounds(site.corpus, site.packages, "music", debian.MUSIC),
    "noise": lambda site: debian.build_sounds(site.corpus, site.packages, "noise", debian.NOISE),
    "degraded": lambda site: degraded.build(site.corpus),
    **{f"copy_{recipe.name}": partial(_copy, recipe) for recipe in COPIES},
    **{f"denoised_{recipe.name}": partial(_denoise, recipe) for recipe in DENOISED},
    **{f"tts_{name}": partial(_speak, name) for name in TTS_CLIPS},
}

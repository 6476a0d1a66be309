"""Genuine speech, music and noise from Debian's packages, which are unpacked and never installed."""

import itertools
import re
import subprocess
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import audio, seeding
from .store import UNKNOWN, Corpus, Stage

SOUND_COLUMNS = ("path", "source", "licence")
SPEECH_S = (3.0, 6.0)
EXCERPT_S = 20.0
DEMO_PROMPT = "June/vm-forwardoptions"


@dataclass(frozen=True)
class Part:
    """The files of a package whose path matches a pattern."""

    package: str
    pattern: str
    licence: str
    most: int  # clips; for speech, clips of each speaker
    source: str = ""
    speaker: str = ""  # may refer to the pattern's groups
    split: str = "train"


def _prompts(package: str, speaker: str, licence: str, split: str = "train") -> Part:
    spoken = (
        rf"^(?!.*(beep|2tone|silence/|monkeys|{DEMO_PROMPT}|confbridge-(join|leave)\.)).*\.(g722|gsm|wav)$"
    )
    return Part(package, spoken, licence, 80, "asterisk", f"asterisk_{speaker}", split)


# One studio voice is held out, for calibration. The music on hold is left out, for the tests.
SPEECH = (
    _prompts("asterisk-core-sounds-fr-wav", "june", "CC-BY-SA-3.0", "test"),
    _prompts("asterisk-core-sounds-en-g722", "allison", "CC-BY-SA-3.0"),
    _prompts("asterisk-core-sounds-es-g722", "allison", "CC-BY-SA-3.0"),
    _prompts("asterisk-core-sounds-it-g722", "carlo", "CC-BY-3.0"),
    _prompts("asterisk-core-sounds-ru-g722", "ivrvoice", "CC-BY-3.0"),
    _prompts("asterisk-prompt-es-co", "colombia", "GPL"),
    _prompts("asterisk-prompt-fr-armelle", "armelle", "GPL-2.0-or-later"),
    _prompts("asterisk-prompt-it-menardi-wav", "menardi", "CC-BY-SA-3.0"),
    Part("fillets-ng-data-cs", r"/cs/\w+-([mv])-.*\.ogg$", "GPL", 90, "fillets", r"fillets_cs_\1"),
    Part("fillets-ng-data-nl", r"/nl/\w+-([mv])-.*\.ogg$", "GPL", 90, "fillets", r"fillets_nl_\1"),
    Part("tuxpaint-stamps-default", r"_desc_(\w\w)\.ogg$", "GPL-2.0", 25, "tuxpaint", r"tuxpaint_\1"),
)

_MUSIC = r"(?i)(music|audio|cdtracks).*/.*\.(ogg|opus|mp3)$"
MUSIC = (
    Part("asc-music", _MUSIC, "GPL-2.0-or-later", 3),
    Part("colobot-common-sounds", _MUSIC, "GPL-3.0-or-later", 20),
    Part("drascula-music", _MUSIC, "Drascula licence", 30),
    Part("extremetuxracer-data", _MUSIC, "GPL-2.0-or-later", 10),
    Part("fillets-ng-data", _MUSIC, "GPL", 15),
    Part("hedgewars-data", _MUSIC, "GPL-2.0", 26),
    Part("hyperrogue-music", r"/music/.*\.ogg$", "CC-BY-SA", 17),
    Part("lincity-ng-data", _MUSIC, "GPL-2.0-or-later", 3),
    Part("nexuiz-music", _MUSIC, "GPL-2.0-or-later", 18),
    Part("planetblupi-music-ogg", _MUSIC, "GPL-3.0-or-later", 10),
    Part("singularity-music", _MUSIC, "CC-BY-SA-3.0", 16),
    Part("supertux-data", _MUSIC, "GPL or CC-BY-SA", 40),
    Part("ufoai-music", _MUSIC, "GPL or CC-BY-SA", 25),
    Part("warzone2100-music", _MUSIC, "GPL-2.0-or-later", 15),
    Part("wesnoth-1.16-music", _MUSIC, "GPL-2.0", 25),
    Part("xmoto-data", _MUSIC, "GPL-2.0-or-later", 7),
)

_PLACES = (
    "Blacksmith|CoalMine|Dirt|Fire\\d|Green|Industry|Mill|OreMine|Park|Power|Rail|Recycle|Traf|Water|Wind"
)
_AMBIENCE = r"sound/(ambience/(?!aliencom|disco|jingle|radio|tv_news|sand-city)|doors/|footsteps/|impact/)"
NOISE = (
    Part("colobot-common-sounds", r"/sounds/.*\.wav$", "GPL-3.0-or-later", 100),
    Part("extremetuxracer-data", r"_slide\.wav$", "GPL-2.0-or-later", 100),
    Part("lincity-ng-data", rf"/sounds/({_PLACES})", "GPL-2.0-or-later", 100),
    Part("tuxpaint-stamps-default", r"/(household|vehicles|birds)/(?!.*_desc).*\.ogg$", "GPL-2.0", 100),
    Part("ufoai-sound", _AMBIENCE, "GPL or CC-BY-SA", 200),
)


class Packages:
    """A folder with each package unpacked under its name; a missing one is downloaded with apt."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def files(self, part: Part) -> Iterator[tuple[Path, re.Match[str]]]:
        """The part's files in a fixed, shuffled order."""
        folder = self._unpacked(part.package)
        for archive in folder.rglob("*.pk3"):
            if not archive.with_suffix("").exists():
                with zipfile.ZipFile(archive) as contents:
                    contents.extractall(archive.with_suffix(""))
        names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        for name in sorted(names, key=seeding.rank):
            if match := re.search(part.pattern, name):
                yield folder / name, match

    def _unpacked(self, package: str) -> Path:
        folder = self._root / package
        if not folder.exists():
            self._root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._root) as draft:
                subprocess.run(["apt-get", "download", package], cwd=draft, check=True)
                subprocess.run(["dpkg-deb", "-x", *Path(draft).glob("*.deb"), package], cwd=draft, check=True)
                Path(draft, package).rename(folder)
        return folder


def phrases(files: list[Path]) -> Iterator[tuple[audio.Samples, int]]:
    """One speaker's recordings as clips of a few seconds, short ones joined, with their lowest rate."""
    held: list[tuple[audio.Samples, int]] = []
    for file in files:
        held.append(audio.decode(file.read_bytes(), file.suffix))
        if sum(len(samples) for samples, _ in held) >= SPEECH_S[0] * audio.RATE:
            joined = np.concatenate([samples for samples, _ in held])
            yield audio.loudest(joined, SPEECH_S[1]), min(rate for _, rate in held)
            held = []


def build_speech(corpus: Corpus, packages: Packages) -> None:
    with Stage(corpus, "debian") as stage:
        for part in SPEECH:
            speakers: dict[str, list[Path]] = defaultdict(list)
            for file, match in packages.files(part):
                speakers[match.expand(part.speaker)].append(file)
            for speaker, files in speakers.items():
                files.sort(key=lambda file: -min(file.stat().st_size // 4096, 8))  # sentences before words
                for index, (clip, rate) in enumerate(itertools.islice(phrases(files), part.most)):
                    row = {"label": "bonafide", "speaker": speaker, "generator": UNKNOWN, "split": part.split}
                    row |= {"source": part.source, "licence": part.licence, "labelled": "corpus"}
                    stage.add(f"{part.package}/{speaker}-{index}", clip, {**row, "rate": str(rate)})


def build_sounds(corpus: Corpus, packages: Packages, name: str, parts: tuple[Part, ...]) -> None:
    with Stage(corpus, name, SOUND_COLUMNS) as stage:
        for part in parts:
            for index, (file, _) in enumerate(itertools.islice(packages.files(part), part.most)):
                key = f"{part.package}/{index}"
                if key in stage:
                    continue
                samples, _ = audio.decode(file.read_bytes(), file.suffix, most_s=2 * EXCERPT_S)
                for clip in audio.cut(samples[-int(EXCERPT_S * audio.RATE) :], 1, EXCERPT_S):
                    stage.add(key, clip, {"source": part.package, "licence": part.licence})

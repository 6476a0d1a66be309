"""Halves the test split: one half to choose and calibrate on, the other only to report on."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from agent.errors import InputError

from .listed import CALLS, clip_key, whole_call
from .store import DESCRIBED_COLUMNS, UNKNOWN, Corpus, Row

log = logging.getLogger(__name__)

COLUMNS = (*DESCRIBED_COLUMNS, "known_voice", "known_generator")
HALVES = ("choose", "report")
BY_SPEAKER = ("asvspoof2019_la", "librispeech", "voxforge")

# Each demo page goes whole to one half, opposite a page of the same kind.
_PAGES = (
    ("bigcodec", "stablecodec"),  # neural codecs
    ("vits", "hifigan"),  # TTS of trained voices, and vocoders
    ("speecht5", "minimax"),  # TTS with no genuine clips beside it
    ("flashspeech", "ditto"),  # zero-shot cloning, with other systems for comparison
    ("indextts", "voicecraft"),  # language-model cloning of found speech
    ("diffvc", "hierspeechpp"),  # voice conversion
    ("starganv2vc", "freevc"),
)
PAGE_HALF = {
    "zipvoice": "report",
    **{page: half for pair in _PAGES for page, half in zip(pair, HALVES, strict=True)},
}

# ASVspoof's attacks are in training. StarGANv2-VC's references look vocoded: 13 of 33 are whole hops long.
NOT_FOR_CALIBRATION = {("asvspoof2019_la", "spoof"), ("starganv2vc", "bonafide")}

# Where a page does not name its speakers: the files that may hold a LibriSpeech, VCTK or LJ Speech voice.
_WELL_KNOWN_FILES = {
    "asvspoof2019_la": ".",  # VCTK's speakers under other names
    "diffvc": ".",
    "ditto": "^(?!.*ravdess)",
    "flashspeech": "^(?!.*emotion)",
    "freevc": ".",
    "hierspeechpp": "^(?!.*ex0)",
    "hifigan": ".",
    "speecht5": ".",
    "starganv2vc": "^(?!.*(EMD|JVS))",
    "vits": ".",
}


def by_speaker(rows: Iterable[Row]) -> dict[str, str]:
    """Give each speaker a half, largest first, keeping each label's clips as even as that allows."""
    clips: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        clips[row["speaker"]][row["label"]] += 1
    held: dict[str, Counter[str]] = {half: Counter() for half in HALVES}
    halves = {}
    for speaker, own in sorted(clips.items(), key=lambda item: (-item[1].total(), item[0])):
        crowding = {half: sum(held[half][label] * n for label, n in own.items()) for half in HALVES}
        halves[speaker] = min(HALVES, key=crowding.__getitem__)
        held[halves[speaker]] += own
    return halves


def by_group(rows: list[Row]) -> dict[str, str]:
    """Give each clip's path a half, so that each kind of speech is in both.

    A source stays whole, except that callers and denoised people are dealt by speaker, where that is known.
    """

    def group(row: Row) -> str:
        by_voice = row["kind"] in ("telephone", "enhanced") and row["speaker"] != UNKNOWN
        return row["speaker" if by_voice else "source"]

    halves: dict[str, str] = {}
    for kind in {row["kind"] for row in rows}:
        own = [row for row in rows if row["kind"] == kind]
        dealt = by_speaker({**row, "speaker": group(row)} for row in own)
        halves |= {row["path"]: dealt[group(row)] for row in own}
    return halves


def known_voice(row: Row, file: str, trained: set[str]) -> bool:
    """Whether the voice is, or may well be, in the train split too."""
    speaker = row["speaker"]
    if speaker == UNKNOWN or speaker.startswith("LA_"):
        pattern = _WELL_KNOWN_FILES.get(row["source"])
        return bool(pattern and re.search(pattern, file))
    return speaker in trained or speaker.startswith("vctk_")


def build(corpus: Corpus, entries: list[Row], train: list[Row]) -> None:
    files = {f"sources/{clip_key(entry)}.flac": entry["file"] for entry in entries}
    trained = {row["speaker"] for row in train} - {UNKNOWN}
    test = [row for row in corpus.rows("sources") if row["split"] == "test"]
    speaker_half = {name: by_speaker(row for row in test if row["source"] == name) for name in BY_SPEAKER}

    leaked = sorted(trained.intersection(speaker for each in speaker_half.values() for speaker in each))
    if leaked:
        raise InputError(f"held-out speakers are in the train split: {', '.join(leaked)}")
    shared = sorted(trained.intersection(row["speaker"] for row in test))
    log.info("%d voices of the test pages are in train too: %s", len(shared), " ".join(shared))

    halves: dict[str, list[Row]] = {half: [] for half in HALVES}
    generators = {row["generator"] for row in train} - {UNKNOWN}

    def add(half: str, row: Row, known: bool, **fields: str) -> None:
        heard = {"known_voice": known, "known_generator": row["generator"] in generators}
        halves[half].append(row | fields | {key: "yes" if value else "no" for key, value in heard.items()})

    for row in test:
        source = row["source"]
        half = speaker_half[source][row["speaker"]] if source in BY_SPEAKER else PAGE_HALF[source]
        kind = "asvspoof" if source == "asvspoof2019_la" else "read" if source in BY_SPEAKER else "older"
        add(half, row, known_voice(row, files[row["path"]], trained), kind=kind, language=UNKNOWN)
    halves["unseen"] = [row for row in halves["report"] if row["kind"] != "asvspoof"]
    more = [row for row in corpus.rows("more") if row["split"] == "test"]
    dealt = by_group(more)
    for row in more:
        add(dealt[row["path"]], row, row["speaker"] in trained)
    for half in HALVES:
        calls = [row for row in halves[half] if row["kind"] in CALLS]
        halves[f"calls_{half}"] = [row | {"path": whole_call(row["path"])} for row in calls]
    halves["calibrate"] = [
        row for row in halves["choose"] if (row["source"], row["label"]) not in NOT_FOR_CALIBRATION
    ]
    for row in corpus.rows("debian"):
        if row["split"] == "test":
            add("calibrate", row, False, kind="studio", language="fr")
    for half, rows in halves.items():
        corpus.publish(half, COLUMNS, rows)

"""Prints the tables of docs/accuracy.md, for one half of the corpus's test speech.

python -m scripts.measure.accuracy CORPUS [--half choose] [--only clips calls degraded gain channels]
"""

import argparse
import csv
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from agent.decide.tables import Tables
from agent.offline import evaluate
from agent.offline.channels import Route
from agent.offline.cliplist import read_clips
from agent.offline.trials import Result, Rig, Trial
from agent.settings import ModelSettings

G711 = Route.parse("pcmu")
CALLS = ("telephone", "agent")
MEASURES = ("accused", "caught", "cleared", "eer")
CHANGES = {"−20 dB": (-20, 0), "+20 dB, short of clipping": (20, 0), "2 s of silence first": (0, 2)}
ROUTES = (
    "g722 pcmu/loss10 amr-nb+pcmu pcmu+mp3:32000 pcmu+mp3:16000 pcmu+gsm g729 opus:12000/loss20 "
    "amr-wb:6600/loss10 speex-wb:9800/loss20"
)
LANGUAGE_CLIPS = 20

Row = dict[str, str]
Played = list[tuple[Row, Result]]
Choice = Callable[[Row], bool]


def of(*kinds: str) -> Choice:
    return lambda row: row["kind"] in kinds


def without(column: str, choice: Choice) -> Choice:
    return lambda row: choice(row) and row[column] == "no"


UNSEEN = of("older", "read")
GROUPS: dict[str, Choice] = {
    "Cloning systems of 2025 and 2026": of("clones"),
    "Those of them whose generator training has not heard": without("known_generator", of("clones")),
    "Earlier systems, and read speech": UNSEEN,
    "Those of them whose generator is not in training": without("known_generator", UNSEEN),
    "Those of them whose voice is not in training": without("known_voice", UNSEEN),
    "ASVspoof 2019": of("asvspoof"),
    "Genuine clips of the demo pages and VoxForge": lambda row: (
        row["label"] == "bonafide" and (of("clones", "older")(row) or row["source"] == "voxforge")
    ),
    "Real people after neural noise suppression": of("enhanced"),
    "Spontaneous speech": of("spontaneous"),
    "Impaired speech": of("atypical"),
}


def verdict(result: Result) -> str:
    return str(result.events[-1]["verdict"])


def share(flags: Iterable[bool]) -> str:
    found = list(flags)
    return f"{100 * sum(found) / max(len(found), 1):.1f} ({sum(found)} of {len(found)})"


@dataclass
class Study:
    corpus: Path
    half: str
    rig: Rig
    tables: Tables
    sample: int

    def play(self, name: str, route: Route | None, choice: Choice = bool, most: int | None = None) -> Played:
        path = self.corpus / "lists" / f"{name}.tsv"
        clips = {clip.path: clip for clip in read_clips(path, self.corpus)}
        with path.open(encoding="utf-8") as file:
            rows = list(filter(choice, csv.DictReader(file, delimiter="\t")))
        rows = sorted(rows, key=lambda row: zlib.crc32(row["path"].encode()))[:most]
        trials = [Trial((clips[self.corpus / row["path"]],), route) for row in rows]
        return list(zip(rows, self.rig.play(trials, self.tables), strict=True))

    @cached_property
    def clean(self) -> Played:
        return self.play(self.half, G711, lambda row: row["kind"] not in CALLS)

    def line(self, name: str, played: Played, choice: Choice = bool) -> str:
        results = [result for row, result in played if choice(row)]
        group = evaluate.Group.of(evaluate.calls_of(results, self.tables))
        cells = [
            f"{100 * each.value:.1f} [{100 * each.low:.1f}, {100 * each.high:.1f}]" if each else ""
            for each in map(group.figures.get, MEASURES)
        ]
        genuine = [verdict(result) == "bonafide" for result in results if not result.trial.clip.spoof]
        cells.insert(1, f"{100 * sum(genuine) / len(genuine):.0f}" if genuine else "")
        return f"| {name} | {group.genuine}, {group.fakes} | {' | '.join(cells)} |"

    def clips(self) -> Iterator[str]:
        yield "| Calls | Genuine, fakes | Accused | Genuine cleared | Caught | Fakes cleared | EER |"
        yield from (self.line(name, self.clean, choice) for name, choice in GROUPS.items())
        recent = [pair for pair in self.clean if pair[0]["kind"] in ("clones", "language", "spontaneous")]
        for column in ("language", "source"):
            for value in sorted({row[column] for row, _ in recent}):
                if len(own := [pair for pair in recent if pair[0][column] == value]) >= LANGUAGE_CLIPS:
                    yield self.line(value, own)
        for name, choice in (("recent", of("clones")), ("earlier", UNSEEN)):
            results = [result for row, result in self.clean if choice(row)]
            yield f"Each detector's EER, {name}: {evaluate.detector_eers(results, self.tables)}"
        results = [result for _, result in self.clean]
        yield f"ISS: {evaluate.iss_figures(results, self.tables.iss_alpha)}"
        overall = evaluate.figures(evaluate.calls_of(results, self.tables))
        yield from (f"{name}: {overall[name]}" for name in ("decided_s", "calibration_error"))
        for kind in ("spontaneous", "atypical"):
            yield f"No speech found, {kind}: {self.unheard(self.clean, of(kind))}"

    @staticmethod
    def unheard(played: Played, choice: Choice) -> str:
        return share(result.events[-1]["p_spoof"] is None for row, result in played if choice(row))

    def calls(self) -> Iterator[str]:
        played = self.play(f"calls_{self.half}", None)
        yield from (self.line(kind, played, of(kind)) for kind in CALLS)
        for source in sorted({row["source"] for row, _ in played}):
            yield self.line(source, [pair for pair in played if pair[0]["source"] == source])

    def degraded(self) -> Iterator[str]:
        caught = {result.trial.clip.path.name for _, result in self.clean if verdict(result) == "spoof"}
        for condition in ("babble", "room", "music"):
            played = self.play(
                f"{self.half.replace('choose', 'calibrate')}_{condition}", G711, most=self.sample
            )
            fakes = [result for _, result in played if result.trial.clip.spoof]
            still = share(verdict(each) == "spoof" for each in fakes if each.trial.clip.path.name in caught)
            unheard = self.unheard(played, lambda row: row["label"] == "spoof")
            yield f"{self.line(condition, played)} still caught {still}, fakes with no speech {unheard}"

    def gain(self) -> Iterator[str]:
        before = [result for _, result in self.clean[: self.sample]]
        for name, (gain_db, silence_s) in CHANGES.items():
            trials = [replace(result.trial, gain_db=gain_db, silence_s=silence_s) for result in before]
            pairs = [
                {verdict(old), verdict(new)}
                for old, new in zip(before, self.rig.play(trials, self.tables), strict=True)
            ]
            reversed_ = pairs.count({"spoof", "bonafide"})
            yield f"| {name} | {share(len(pair) > 1 for pair in pairs)} | {reversed_} |"

    def channels(self) -> Iterator[str]:
        choice = of("clones", "older", "read")
        for name in ("pcmu", *ROUTES.split()):
            yield self.line(f"`{name}`", self.play(self.half, Route.parse(name), choice, self.sample // 2))


def main(argv: Sequence[str] | None = None) -> None:
    parts = ("clips", "calls", "degraded", "gain", "channels")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--half", choices=("choose", "report"), default="report")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--sample", type=int, default=500, help="clips for each condition, and half as many a channel"
    )
    parser.add_argument("--bundle", type=Path, default=ModelSettings().bundle)
    parser.add_argument("--tables", type=Path, default=ModelSettings().tables)
    args = parser.parse_args(argv)
    rig = Rig(ModelSettings(bundle=args.bundle))
    tables = Tables.load(args.tables, rig.bundle().scoring_checksums)
    study = Study(args.corpus, args.half, rig, tables, args.sample)
    for part in args.only:
        for line in getattr(study, part)():
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()

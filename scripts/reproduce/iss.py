"""Reproduces Dar and Ross, "Probing Speaker Identity Sensitivity in Audio Deepfake Detectors", with controls.

python -m scripts.reproduce.iss [--fit PROTOCOL --fit-audio DIR --test PROTOCOL --test-audio DIR]
"""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats

from agent.decide.voiceprints import unit
from agent.detect import bundle
from agent.detect.window import STEP_SECONDS
from agent.errors import InputError
from agent.media.audio import RATE, Audio, Channel, Samples
from agent.media.frontend import levelled
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.metrics import equal_error_rate
from agent.offline.parallel import on_every_core
from agent.offline.sheets import Sheet
from agent.settings import Policy
from scripts.reproduce import options
from scripts.reproduce.options import figure, percent
from scripts.reproduce.risks import Risks, auc, movement, wrong_over_right
from scripts.reproduce.scoring import CLEAN, Judge, heard, loaded, sample, seeded

PROTOTYPES = Policy.iss_prototypes

SPEAKERS, CLIPS_EACH = 20, 5
CHANNELS = ("clean", "speex-wb:9800")
"""The second stands in for ASVspoof 2021's telephone channels."""
PAPER = {
    "aasist": (("0.83", "29", "0.954", "0.936"), ("17.39", "690", "0.843", "0.813"), "19"),
    "rawnet2": (("4.11", "52", "0.918", "0.865"), ("12.41", "24", "0.855", "0.825"), "31"),
}
"""EER, ratio, AUC and the margin's AUC on 2019 LA and on 2021 LA; and the ratio of movements."""


@dataclass(frozen=True)
class Run:
    """One channel's test clips, without those that have no speech to embed."""

    clips: Sequence[Clip]
    risks: Risks


def embedding(folder: Path, samples: Samples) -> Samples | None:
    """The speaker model hears gated, levelled speech, as it does in the daemon."""
    models = loaded(folder)
    if models.speaker is None:
        raise InputError(f"{folder} has no speaker model")
    speech = models.front_end().whole(Audio(samples, RATE, Channel("L16")))
    return models.embed(levelled(speech)) if len(speech) >= STEP_SECONDS[0] * models.rate else None


def prototypes(folder: Path, clips: Sequence[Clip]) -> dict[str, Samples]:
    """The mean embedding of five genuine clips, for each of the first 20 speakers who have as many."""
    voices: dict[str, list[Samples]] = defaultdict(list)
    found: dict[str, Samples] = {}
    for clip in clips:
        if clip.spoof or not clip.speaker or clip.speaker in found or len(found) == SPEAKERS:
            continue
        if (voice := embedding(folder, heard(clip, CLEAN))) is not None:
            voices[clip.speaker].append(voice)
        if len(voices[clip.speaker]) == CLIPS_EACH:
            found[clip.speaker] = unit(np.mean(voices[clip.speaker], axis=0))
    if len(found) <= PROTOTYPES:
        raise InputError(
            f"prototypes need {PROTOTYPES + 1} speakers with {CLIPS_EACH} genuine clips, not {len(found)}"
        )
    return found


def similarities(clip: Clip, voice: Samples, references: Mapping[str, Samples]) -> Samples:
    """To ten prototypes drawn for this clip, none of them its own speaker's."""
    others = np.array([prototype for speaker, prototype in references.items() if speaker != clip.speaker])
    return np.asarray(seeded(clip, "prototypes").permutation(others)[:PROTOTYPES] @ voice)


def probe(judge: Judge, speaker: Path, route: Route, clip: Clip) -> tuple[float, Samples | None]:
    samples = heard(clip, route)
    return judge.whole(samples), embedding(speaker, samples)


def converted_score(judge: Judge, route: Route, clip: Clip) -> float:
    from scripts.train.corpus.vocoders import world  # pyworld is needed for this alone.

    return judge.whole(heard(clip, route, lambda samples: world.convert(samples, seeded(clip, "voice"))))


def run(
    judge: Judge, speaker: Path, route: Route, clips: Sequence[Clip], voices: Mapping[str, Samples]
) -> Run:
    probed = zip(clips, on_every_core(partial(probe, judge, speaker, route), clips), strict=True)
    rows = [
        (clip, odds, similarities(clip, voice, voices)) for clip, (odds, voice) in probed if voice is not None
    ]
    kept, scores, nearness = zip(*rows, strict=True)
    return Run(kept, Risks.of(np.array(scores), np.array(nearness), np.array([clip.spoof for clip in kept])))


def errors(runs: Mapping[Route, Run], paper: Sequence[Sequence[str]], note: str) -> Sheet:
    rows = []
    for route, each in runs.items():
        risks, (low, high) = each.risks, each.risks.lead_over_margin()
        rows.append(
            [
                str(route),
                f"{risks.wrong.sum()} of {len(risks.wrong)}",
                percent(equal_error_rate(risks.log_odds, [clip.spoof for clip in each.clips])),
                *(figure(value, ",.1f") for value in risks.each(wrong_over_right, risks.wrong)),
                *(figure(value, ".3f") for value in risks.each(auc, risks.wrong)),
                f"{figure(low, '+.3f')} to {figure(high, '+.3f')}",
                f"{stats.spearmanr(risks.iss, risks.margin)[0]:.3f}",
            ]
        )
    for edition, (eer, times, area, margin) in zip(("2019", "2021"), paper, strict=False):
        rows.append([f"the paper, {edition} LA", "-", eer, times, "-", "-", area, margin, "-", "-", "-"])
    ratios, areas = ([name, "margin's", "shuffled"] for name in ("Wrong / right", "AUC"))
    headings = ["Channel", "Errors", "EER %", *ratios, *areas, "AUC less margin's, 95%", "Rank correlation"]
    return Sheet("ISS as a warning of errors", headings, rows, note)


def by_attack(route: Route, each: Run) -> Sheet:
    attacks, risks = (
        np.array([clip.generator if clip.spoof else "genuine" for clip in each.clips]),
        each.risks,
    )
    rows = []
    for attack in np.unique(attacks):
        own = risks.among(attacks == attack)
        medians = own.each(lambda risk, _: float(np.median(risk)), own.wrong)
        cells = [
            *(f"{value:.2g}" for value in medians),
            *(figure(x, ".3f") for x in own.each(auc, own.wrong)),
        ]
        rows.append([str(attack), f"{own.wrong.sum()} of {len(own.wrong)}", *cells])
    headings = ["Attack", "Errors", "Median ISS", "margin's", "shuffled", "AUC", "margin's", "shuffled"]
    return Sheet(f"By attack, {route}", headings, rows)


def change_of_voice(judge: Judge, route: Route, each: Run, count: int | None, paper: str) -> Sheet:
    chosen = set(sample(each.clips, count))
    risks = each.risks.among(np.array([clip in chosen for clip in each.clips]))
    clips = [clip for clip in each.clips if clip in chosen]
    after = np.array(on_every_core(partial(converted_score, judge, route), clips))
    moves = {
        "probability": np.abs(special.expit(after) - special.expit(risks.log_odds)),
        "log-odds": np.abs(after - risks.log_odds),
    }
    rows = []
    for label, spoof in (("all", (False, True)), ("genuine", (False,)), ("fake", (True,))):
        among = np.array([clip.spoof in spoof for clip in clips])
        for name, moved in moves.items():
            ratios = (figure(value, ".3g") for value in risks.among(among).each(movement, moved[among]))
            rows.append([label, name, f"{moved[among].mean():.2f}", *ratios])
    return Sheet(
        f"Movement under a change of voice, {route}: the riskiest quarter's mean over the safest quarter's",
        ["Clips", "Score", "Mean movement", "By ISS", "By the margin", "Shuffled"],
        [*rows, ["the paper's, with FreeVC", "-", "-", paper, "-", "-"]],
        f"{len(clips)} clips, with pitch and formants shifted by the WORLD vocoder. That makes a genuine "
        "clip synthetic, so its score ought to move.",
    )


def reproduce(args: argparse.Namespace) -> list[Sheet]:
    fit, test = options.clips(args)
    judge, voices = options.judge(args, "fp32"), prototypes(args.speaker_bundle, fit)
    routes = [Route.parse(name) for name in args.channel or CHANNELS]
    runs = {route: run(judge, args.speaker_bundle, route, test, voices) for route in routes}
    *paper, moved = PAPER["rawnet2" if "rawnet2" in args.detector else "aasist"]
    note = f"{args.detector}, {len(voices)} prototypes. Tested on {options.described(test)}."
    return [
        errors(runs, paper, note),
        *(by_attack(route, each) for route, each in runs.items()),
        change_of_voice(judge, routes[0], runs[routes[0]], args.converted_clips, moved),
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = options.parser(__doc__)
    add = parser.add_argument
    add(
        "--channel",
        action="append",
        metavar="ROUTE",
        help=f"may be repeated (default: {', '.join(CHANNELS)})",
    )
    add("--speaker-bundle", type=Path, default=bundle.DEFAULT, metavar="FOLDER", help="whose ECAPA to use")
    add("--converted-clips", type=int, metavar="N", help="change the voice of only this many")
    options.show(reproduce, parser.parse_args(argv))


if __name__ == "__main__":
    main()

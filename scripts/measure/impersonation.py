"""Measures the `impersonation` event: on clones of enrolled people, and on those people's own clips.

python -m scripts.measure.impersonation CLIPS [--audio FOLDER] [--clone-kind kind=clones]

Demo pages seldom say whom a clone imitates. So a clone's target is model-labelled: it is the genuine clip of
the same source that the speaker model finds nearest, and a clone that is near to none is left out. That one
clip is all that the target is enrolled from. For false alarms, each genuine speaker is enrolled from half of
their clips over G.711, and calls with the others over AMR and G.711. The same clips are also played while
only other people are enrolled.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from agent.cli import clips as options
from agent.decide.voiceprints import Gallery, Voiceprint, unit
from agent.detect.window import LAST_STEP
from agent.engine import Engine
from agent.events.record import Fields, fields_of
from agent.media.audio import Channel
from agent.offline import composed, enrollment
from agent.offline.channels import Route
from agent.offline.cliplist import Clip, read_clips
from agent.offline.sheets import Sheet
from agent.offline.trials import Trial, main_speech

G711, MOBILE = Route.parse("pcmu"), Route.parse("amr-nb+pcmu")
FEWEST_S = 2.5
NEAR = 0.35
"""About one pair of different people in a hundred is as alike as this."""
MOST_OWN_CLIPS = 6
ENROLLED = 20


def voiceprint(engine: Engine, clips: Sequence[Clip], scored: bool = True) -> Voiceprint | None:
    """As `enroll` makes it, but from as little speech as a demo page has."""
    bundle = engine.bundle
    speech = np.concatenate([main_speech(bundle, [Trial((clip,), G711).audio()], 20) for clip in clips])
    if len(speech) < FEWEST_S * bundle.rate:
        return None
    windows = enrollment.windows(bundle, speech)
    embedding = unit(np.sum([bundle.embed(window) for window in windows], axis=0))
    baseline = enrollment.baseline(bundle, windows) if scored else {}
    return Voiceprint(bundle.checksums["speaker"], 0, tuple(embedding.tolist()), baseline=baseline)


def call(engine: Engine, enrolled: Sequence[Voiceprint], clip: Clip, route: Route) -> list[Fields]:
    assert engine.speakers
    people = {str(number): person for number, person in enumerate(enrolled)}
    baselines = {
        name: engine.tables.weigh(person.scores(engine.bundle) or {}, Channel("L16"), LAST_STEP)[0]
        for name, person in people.items()
    }
    gallery = Gallery(people, enrolled[0].model)
    engine.speakers = replace(engine.speakers, enrolled=gallery, baselines=baselines)
    return list(map(fields_of, engine.judge(Trial((clip,), route).audio())))


def clones(engine: Engine, clips: Sequence[Clip], per_source: int) -> Iterator[tuple[Voiceprint, Clip]]:
    sources: dict[tuple[str, bool], list[Clip]] = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(clips)):
        sources[clips[index].source, clips[index].spoof].append(clips[index])
    for source in sorted({source for source, spoof in sources if spoof}):
        people = [person for clip in sources[source, False] if (person := voiceprint(engine, [clip]))]
        for clip in sources[source, True][:per_source] if people else ():
            if own := voiceprint(engine, [clip], scored=False):
                likeness = [np.dot(own.embedding, person.embedding) for person in people]
                if max(likeness) >= NEAR:
                    yield people[int(np.argmax(likeness))], clip


def own_clips(engine: Engine, clips: Sequence[Clip]) -> Iterator[tuple[Voiceprint, Clip]]:
    for voice in composed.people(clips):
        half = min(len(voice) // 2, MOST_OWN_CLIPS)
        if person := voiceprint(engine, voice[:half]):
            yield from ((person, clip) for clip in voice[half:][:MOST_OWN_CLIPS])


def row(name: str, calls: Sequence[list[Fields]]) -> list[str]:
    firsts = [next((e["reason"] for e in events if e["event"] == "impersonation"), None) for events in calls]
    reasons, named = Counter(firsts), sum("sounds_like" in events[-1] for events in calls)
    counts = len(calls), named, reasons["synthetic"], reasons["above_baseline"]
    return [name, *map(str, counts), f"{1 - reasons[None] / len(calls):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.configure(parser, "", "pcmu")
    parser.set_defaults(config=None)
    parser.add_argument("--tables", type=Path)
    parser.add_argument(
        "--clone-kind", default="kind=clones", metavar="COLUMN=VALUE", help="the demo pages' rows"
    )
    parser.add_argument("--per-source", type=int, default=40, metavar="N", help="clones, at most")
    args = parser.parse_args()
    rig = options.rig(args)
    engine = Engine(replace(rig.models, tables=args.tables or rig.models.tables), rig.policy)
    pages = read_clips(args.clips, args.audio, (args.clone_kind,))
    own = list(own_clips(engine, options.clips(args)))
    people = list({id(person): person for person, _ in own}.values())
    calls = {
        "Clones": [([person], clip, G711) for person, clip in clones(engine, pages, args.per_source)],
        "Own clips": [([person], clip, MOBILE) for person, clip in own],
        f"Strangers to {ENROLLED} enrolled people": [
            ([other for other in people if other is not person][:ENROLLED], clip, G711)
            for person, clip in own
        ],
    }
    rows = [row(name, [call(engine, *each) for each in placed]) for name, placed in calls.items()]
    headings = ["", "Calls", "Named", "synthetic", "above_baseline", "impersonation"]
    print(Sheet("The first impersonation event of each call", headings, rows).text())


if __name__ == "__main__":
    main()

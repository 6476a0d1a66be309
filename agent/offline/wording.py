"""What happened on a leg, in words for a reader who has never seen an event."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from agent.offline.summary import LegSummary, LoggedEvent

VERDICTS = {"spoof": "Synthetic voice", "bonafide": "Sounded real", "deferred": "No verdict"}
REASONS = {
    "undecided": "the evidence was not clear",
    "hangup": "the call ended before the evidence was clear",
    "iss": "the verdict was a close call, so it was held back",
    "faint": "the voice sounded synthetic, but was faint enough to be an echo",
    "doubt": "some speech sounded synthetic, but not enough for an alert",
    "unheard": "too little of the speech was analysed",
    "no_speech": "there was no speech",
    "no_media": "no audio reached the gateway",
    "overload": "the gateway was too busy",
    "codec": "the audio could not be decoded",
    "encrypted": "the audio was encrypted",
    "error": "there was a fault on the gateway",
}
IMPERSONATIONS = {
    "synthetic": "A synthetic voice sounded like {}.",
    "above_baseline": "The voice sounded like {}, but far more synthetic than their own recordings.",
    "wrong_voice": "The call came from a number of {}, but not in their voice.",
}


class Happening(NamedTuple):
    at_s: float | None
    text: str
    alarming: bool = False


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def percent(p_spoof: float | None) -> str:
    """A score is never rounded up to certainty."""
    if p_spoof is None:
        return "–"
    return f"{min(math.floor(round(p_spoof * 1000, 6)), 999) / 10:.1f}%"


def label(leg: LegSummary) -> str:
    return "Impersonation" if leg.impersonation else VERDICTS[leg.verdict]


def side(leg: LegSummary) -> str:
    """Whose audio it is, or nothing where that is not known."""
    sides = {"caller": "Caller's side", "callee": "Called side"}
    return sides.get(leg.last.direction or "", f"Channel {leg.last.channel}" if leg.last.channel else "")


def headline(leg: LegSummary) -> str:
    if leg.impersonation:
        return _impersonation(leg.impersonation)
    if leg.verdict == "spoof" and leg.person:
        return IMPERSONATIONS["synthetic"].format(leg.person)
    if leg.verdict == "spoof":
        start = f", from {clock(leg.stretches[0].start_s)} into the call" if leg.stretches else ""
        return f"A synthetic voice was heard{start}."
    likeness = f" It sounded like {leg.person}." if leg.person else ""
    if leg.verdict == "bonafide":
        return f"The voice sounded like a real person's{'' if leg.end else ' so far'}.{likeness}"
    return f"Ringtrue could not tell, because {_because(leg.reason)}.{likeness}"


def story(leg: LegSummary) -> list[Happening]:
    """In order of time."""
    told = [happening for event in leg.events if event.event != "leg_end" for happening in _told(event)]
    for stretch in leg.stretches:
        text = f"sounded synthetic until {clock(stretch.end_s)}, with a score of {percent(stretch.p_spoof)}."
        told.append(Happening(stretch.start_s, f"{_voice(leg.last, stretch.voice)} {text}"))
    told.sort(key=lambda happening: happening.at_s or 0)
    if leg.end is None:
        return [*told, Happening(None, "The end of the call has not been reported. It may still be up.")]
    return [*told, Happening(leg.end.audio_s, " ".join(_ending(leg, leg.end)))]


def _told(event: LoggedEvent) -> Iterator[Happening]:
    after = f"After {event.speech_s:.1f} s of speech, " if event.speech_s else ""
    score = "" if event.p_spoof is None else f" The score was {percent(event.p_spoof)}."
    if event.event == "commit":
        finding = (
            "raised an alert for a synthetic voice" if event.verdict == "spoof" else "judged the voice real"
        )
        yield Happening(event.at_s, f"{after}Ringtrue {finding}.{score}", event.verdict == "spoof")
    elif event.event == "defer":
        detail = f" ({event.detail})" if event.detail else ""
        text = f"{after}Ringtrue could not tell, because {_because(event.reason)}{detail}.{score}"
        yield Happening(event.at_s, text)
    elif event.event == "impersonation":
        own = "" if event.baseline is None else f" Their own recordings score {percent(event.baseline)}."
        yield Happening(event.at_s, _impersonation(event) + own, True)


def _ending(leg: LegSummary, end: LoggedEvent) -> Iterator[str]:
    yield (
        "The call ended."
        if end.audio_s is not None
        else "The gateway restarted, and heard no more of the call."
    )
    speech_s, analysed_s = leg.coverage
    if speech_s:
        yield f"Ringtrue analysed {analysed_s:.0f} of its {speech_s:.0f} s of speech."
    elif end.analysed_s:
        yield f"Ringtrue analysed {end.analysed_s:.1f} s of speech."
    if end.prompt_s:
        yield f"It left out {end.prompt_s:.0f} s of registered prompts."
    if end.stopped:
        yield f"Analysis had stopped early, because {_because(end.stopped)}."
    if any(event.event == "iss_flag" for event in leg.events):
        yield "One of its answers was a close call."


def _impersonation(event: LoggedEvent) -> str:
    pattern = IMPERSONATIONS.get(event.reason or "", "Somebody may have posed as {}.")
    return pattern.format(event.sounds_like or "an enrolled person")


def _voice(end: LoggedEvent, number: int | None) -> str:
    return f"Voice {number}" if number and len(end.voices or ()) > 1 else "The speech"


def _because(reason: str | None) -> str:
    return REASONS.get(reason or "undecided", f"of “{reason}”")

"""The models, tables and policy that all legs share."""

import copy
from collections.abc import Iterator
from typing import Any

from agent.decide import prompts, tables, voiceprints
from agent.decide.identity import Speakers
from agent.decide.voiceprints import Gallery
from agent.detect import bundle
from agent.detect.window import LAST_STEP
from agent.events.types import Event
from agent.leg import Leg, LegInfo
from agent.media.audio import Audio, Channel
from agent.settings import ModelSettings, Policy


def load_speakers(
    models: ModelSettings, loaded: bundle.Bundle, fitted: tables.Tables | None, policy: Policy
) -> Speakers | None:
    """None for a bundle without a speaker model. Without tables, nobody has a baseline."""
    if loaded.speaker is None:
        return None
    enrolled = voiceprints.load(models.enrollments) if models.enrollments.exists() else {}
    baselines = {
        person: fitted.weigh(scores, Channel("L16"), LAST_STEP)[0]
        for person, own in enrolled.items()
        if fitted and (scores := own.scores(loaded))
    }
    model = loaded.checksums["speaker"]
    reference = Gallery(voiceprints.load(models.prototypes), model)
    return Speakers(
        reference, Gallery(enrolled, model), policy.iss_prototypes, policy.match_threshold, baselines
    )


def load_prompts(models: ModelSettings) -> prompts.Prompts | None:
    registered = prompts.load(models.prompt_store) if models.prompt_store.exists() else {}
    return prompts.Prompts(registered) if registered else None


class Engine:
    """Threads can share it: ONNX Runtime releases the GIL."""

    def __init__(self, models: ModelSettings | None = None, policy: Policy | None = None) -> None:
        self.models = models or ModelSettings()
        self.policy = policy or Policy()
        self.bundle = bundle.Bundle(self.models.bundle, self.models.provider)
        self._read_files()

    def reloaded(self) -> "Engine":
        """A copy that shares the models, with the tables, voiceprints and prompts read anew."""
        new = copy.copy(self)
        new._read_files()
        return new

    def describe(self) -> dict[str, Any]:
        bonafide, spoof = self.policy.thresholds(self.tables.bonafide_threshold, self.tables.spoof_threshold)
        return {
            "models": {name: checksum[:12] for name, checksum in self.bundle.checksums.items()},
            "provider": self.models.provider,
            "spoof_threshold": spoof,
            "bonafide_threshold": bonafide,
            "enrolled": len(self.speakers.enrolled.names) if self.speakers else 0,
            "prompts": len(self.prompts.names) if self.prompts else 0,
            "warnings": list(self.warnings()),
        }

    def warnings(self) -> Iterator[str]:
        """What needs an admin's attention. None of it is worth stopping detection for."""
        if self.policy.recheck_s is not None:
            yield "decision.recheck_s has no effect, since every second of a call is analysed: remove it"
        if self.tables.carried_over:
            yield (
                f"{self.models.tables} was fitted on the previous models, so its thresholds were carried "
                "over to the default tables: refit it with `ringtrue calibrate`"
            )
        if self.speakers is None:
            yield "the bundle has no speaker model, so there is no ISS, and no voice is told apart or named"
            return
        advice = "re-enroll them with `ringtrue enroll add --replace`"
        reference, enrolled = self.speakers.reference, self.speakers.enrolled
        for gallery, path in ((reference, self.models.prototypes), (enrolled, self.models.enrollments)):
            if stale := len(gallery.stale):
                yield f"{stale} voiceprints in {path} are from another speaker model and unused: {advice}"
        if lacking := len(enrolled.names - self.speakers.baselines.keys()):
            yield f"{lacking} enrolled people have no baseline for these detectors: {advice}"

    def open(self, info: LegInfo) -> Leg:
        return Leg(info, self.bundle, self.tables, self.policy, self.speakers, self.prompts)

    def judge(self, audio: Audio) -> Iterator[Event]:
        """The events of a leg that holds just this audio. It is analysed only as far as they are taken."""
        return self.open(LegInfo("", "", audio.channel.codec)).play([audio])

    def _read_files(self) -> None:
        self.tables = tables.Tables.load(self.models.tables, self.bundle.scoring_checksums)
        self.speakers = load_speakers(self.models, self.bundle, self.tables, self.policy)
        self.prompts = load_prompts(self.models)

"""What `ready`, `reloaded` and `ringtrue check` say of the models."""

from typing import Any

from agent.detect.placement import joined
from agent.engine import Engine


def describe(engine: Engine) -> dict[str, Any]:
    """The engine's own description, with the provider that was asked for replaced by those at work."""
    about, asked = engine.describe(), engine.models.provider
    used = {
        name: {provider for model in models for provider in model.runs_on}
        for name, models in engine.bundle.models.items()
    }
    placement = {name: joined(providers) for name, providers in used.items()}
    del used["gate"]  # It is too small to gain from a GPU, and is never given one.
    warnings = [
        f"{name} runs on {placement[name]}, because the {asked} provider lacks some of its operators"
        for name, providers in used.items()
        if asked != "cpu" and "cpu" in providers
    ]
    provider = joined(set().union(*used.values()))
    return about | {"provider": provider, "placement": placement, "warnings": about["warnings"] + warnings}

"""Tables that version 0.1.0 wrote, beside today's models."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest

from agent.decide.tables import DEFAULT, RELEASED, Tables, log_odds
from agent.engine import Engine, ModelSettings
from agent.errors import InputError


@pytest.fixture
def site(tmp_path):
    """Written by that version's `calibrate FOLDER --false-alarms 20%`, which lowered the threshold to 0.6."""
    path = tmp_path / "site.json"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("site-0.1.0.json.gz").read_bytes()))
    return path


def test_a_sites_tables_open_with_their_operating_point_and_advise_a_refit(site, engine):
    upgraded = Engine(ModelSettings(tables=site))
    assert upgraded.tables.tables == engine.tables.tables
    assert upgraded.tables.spoof_threshold < engine.tables.spoof_threshold
    assert upgraded.tables.bonafide_threshold == pytest.approx(engine.tables.bonafide_threshold)
    assert any("ringtrue calibrate" in warning for warning in upgraded.describe()["warnings"])
    assert engine.describe()["warnings"] == []


def test_a_site_that_was_stricter_stays_as_much_stricter(site, engine):
    replace(Tables.read(site), spoof_threshold=0.995).save(site)
    moved = log_odds(Tables.load(site, engine.bundle.scoring_checksums).spoof_threshold)
    stricter = log_odds(0.995) - log_odds(Tables.read(RELEASED).spoof_threshold)
    assert moved - log_odds(engine.tables.spoof_threshold) == pytest.approx(stricter)


def test_a_site_that_keeps_the_released_models_gets_their_tables(site):
    released = Tables.read(RELEASED)
    assert Tables.load(DEFAULT, released.models) == released
    assert Tables.load(site, released.models).spoof_threshold == 0.6


def test_tables_are_never_carried_over_to_a_bundle_of_the_sites_own(site, engine):
    with pytest.raises(InputError, match="fitted on other models"):
        Tables.load(site, {**engine.bundle.scoring_checksums, "mine": "c"})

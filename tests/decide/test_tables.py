import json
import random

import pytest

from agent.decide import tables as module
from agent.decide.tables import Scope, Spread, Tables
from agent.errors import InputError
from agent.media.audio import Channel
from agent.settings import Policy
from tests.scripted import table, tables


def test_tables_come_back_as_they_were_saved(tmp_path):
    saved = tables(
        table(reference={"spoof_iss": Spread(1, 2, 3, 4)}), fake_peaks=(0.1, 0.9), notes={"calls": 3}
    )
    saved.save(tmp_path / "t.json")
    assert Tables.load(tmp_path / "t.json", saved.models) == saved


@pytest.mark.parametrize(
    ("models", "named"),
    [
        ({"gate": "g", "one": "other"}, "one"),
        ({"gate": "g", "one": "c", "two": "d"}, "two"),
        ({"one": "c"}, "gate"),
    ],
)
def test_any_other_model_is_refused(tmp_path, models, named):
    tables().save(tmp_path / "t.json")
    with pytest.raises(InputError, match=rf"fitted on other models \({named}\)"):
        Tables.load(tmp_path / "t.json", models)


def test_a_later_format_is_refused_by_name(tmp_path):
    (tmp_path / "t.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="format 3"):
        Tables.load(tmp_path / "t.json", {})


def damage(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
        if rng.random() < 0.2:
            del value[key]
        else:
            value[key] = damage(value[key], rng)
        return value
    return rng.choice([None, "x", [], {}, -1, float("nan"), [1]])


def test_a_damaged_file_is_refused_or_still_works(tmp_path):
    path, rng, refused = tmp_path / "t.json", random.Random(0), 0
    tables(table(reference={"spoof_iss": Spread(1, 2, 3, 4)})).save(path)
    text = path.read_text()
    for _ in range(1500):
        path.write_text(json.dumps(damage(json.loads(text), rng)))
        try:
            loaded = Tables.load(path, tables().models)
        except InputError:
            refused += 1
        else:
            odds = loaded.pick(Channel("PCMU", 64000)).log_odds(loaded.fuse({"one": 1}), 15)
            assert abs(odds * loaded.iss_alpha * loaded.iss_threshold) < 100
    assert refused > 1000


def test_an_unknown_channel_gets_the_table_that_is_slowest_to_accuse():
    fitted = tables(
        table("clean"), table("harsh", Scope(("GSM",)), slope=0.5), table("lean", Scope(("X",)), 0.4, 1)
    )
    assert fitted.pick(Channel("iLBC")).name == "harsh"


@pytest.mark.parametrize(
    ("channel", "name"),
    [
        (Channel("PCMA", 64000, 0.01), "g711"),
        (Channel("L16", 128000), "g711"),
        (Channel("PCMU", 64000, 0.1), "g711/loss10"),
        (Channel("G729", 8000, 1.0), "g729/loss20"),
        (Channel("opus", 9000), "opus-low"),
        (Channel("OPUS", 32000), "opus-high"),
        (Channel("AMR-WB", None), "amr-wb-low"),
    ],
)
def test_the_shipped_tables_go_by_codec_bitrate_and_loss(engine, channel, name):
    assert Tables.load(module.DEFAULT, engine.bundle.scoring_checksums).pick(channel).name == name


@pytest.mark.parametrize(
    "settings",
    [
        {"theta": 0.5},
        {"spoof_threshold": 95},
        {"steps": 0},
        {"min_speech_s": 5},
        {"theta": 0.9, "spoof_threshold": 0.9},
    ],
)
def test_a_senseless_policy_names_its_key(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))}"):
        Policy(**settings)

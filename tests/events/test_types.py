import json
import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from agent.events.record import parse, render
from agent.settings.outputs import EventName
from scripts import schema
from tests.events.examples import KINDS, example
from tests.rig.daemon import SCHEMA

ROOT = Path(__file__).parents[2]


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/events.schema.json").read_text())
    assert published == schema.schema(), "run: python -m scripts.schema > docs/events.schema.json"


@pytest.mark.parametrize("name", KINDS)
def test_an_event_fits_the_schema_only_with_its_fields_and_is_read_back_the_same(name):
    event = example({"event": name, "time": "2027-01-02T09:15:04.120Z"})
    fields = json.loads(render(event))
    assert (SCHEMA.is_valid(fields), parse(render(event))) == (True, event)
    for key in fields:
        assert not SCHEMA.is_valid({other: fields[other] for other in fields if other != key})


def test_every_event_and_field_is_documented():
    manual = (ROOT / "docs/events.md").read_text() + (ROOT / "docs/delivery.md").read_text()
    fields = {field.name for kind in KINDS.values() for field in msgspec.structs.fields(kind)}
    assert (fields | KINDS.keys()) - set(re.findall(r"`(\w+)`", manual)) == set()


def test_a_webhook_can_ask_only_for_events_that_exist():
    assert set(get_args(EventName)) - KINDS.keys() == {"all"}


def test_the_first_releases_events_are_read_whole():
    for line in (ROOT / "tests/console/released.log").read_text().splitlines():
        fields = json.loads(text := line[line.index("{") :])
        assert (json.loads(render(parse(text))), SCHEMA.is_valid(fields)) == (fields, True)

import random
from contextlib import suppress

import pytest

from agent.settings import LegFilter

CALL = {"caller": "+15145550123", "callee": "8001"}


def heard(**settings):
    return [who for who in ("caller", "callee") if LegFilter(**settings).admits(CALL | {"direction": who})]


def test_both_voices_are_analysed_by_default():
    assert heard() == ["caller", "callee"]


def test_one_direction_can_be_chosen():
    assert heard(directions=("Caller",)) == ["caller"]


def test_an_ignored_ivr_leaves_its_callers_analysed():
    assert heard(ignore_speakers=("8???",)) == ["caller"]


def test_a_forged_calling_number_exempts_nobody():
    assert heard(ignore_speakers=("+15145550123",)) == ["caller", "callee"]


@pytest.mark.parametrize(
    "entry", ["", " ", ",", "\u200e", "8000 8001", "8000-8099", "8000/8001", "8000 to 8099"]
)
def test_an_empty_or_ambiguous_entry_is_refused(entry):
    with pytest.raises(ValueError, match=r"^numbers has"):
        LegFilter(numbers=(entry,))


def test_any_punctuation_around_a_number_leaves_it_matching_or_is_refused():
    rng, matched = random.Random(0), 0
    marks = ["", "", "", *" \u00a0\u202f-\u2011\u2013\u2212.()\u200e\u202a\u202c\ufeff"]
    for _ in range(300):
        with suppress(ValueError):
            assert heard(numbers=("".join(rng.choice(marks) + digit for digit in "15145550123"),))
            matched += 1
    assert matched > 290


@pytest.mark.parametrize(
    "pattern",
    [
        *("+1 (514) 555-0123", "1514*", "1.514.555.0123", "800[0-3]", "514 555 0123", "+1 (0)514 555 0123"),
        *(
            "8000, 8001",
            "8000;8001,",
            "\u202a8001\u202c",
            "\uff18\uff10\uff10\uff11",
            "\u0668\u0660\u0660\u0661",
            "sip:8001@pbx",
        ),
    ],
)
def test_numbers_match_as_people_write_them(pattern):
    assert heard(numbers=(pattern,)) == ["caller", "callee"]


def test_other_numbers_are_left_out():
    assert heard(numbers=("800", "800[2-9]")) == []


def test_a_leg_that_tells_nothing_is_analysed():
    assert LegFilter(("caller",), ("8001",), ("*",)).admits({"source": "audiosocket"})

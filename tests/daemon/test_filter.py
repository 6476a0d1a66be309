import pytest

from agent.daemon.filter import LegFilter

CALL = {"caller": "+15145550123", "callee": "8001"}


def heard(**settings):
    return [who for who in ("caller", "callee") if LegFilter(**settings).admits(CALL | {"direction": who})]


def test_both_voices_are_analysed_by_default():
    assert heard() == ["caller", "callee"]


def test_one_direction_can_be_chosen():
    assert heard(directions=("caller",)) == ["caller"]


def test_an_ignored_ivr_leaves_its_callers_analysed():
    assert heard(ignore_speakers=("8???",)) == ["caller"]


@pytest.mark.parametrize("pattern", ["+1 (514) 555-0123", "1514*", "1.514.555.0123", "800[0-3]"])
def test_numbers_match_as_people_write_them(pattern):
    assert heard(numbers=(pattern,)) == ["caller", "callee"]


def test_other_numbers_are_left_out():
    assert heard(numbers=("800", "800[2-9]")) == []


def test_a_leg_that_tells_nothing_is_analysed():
    assert LegFilter(("caller",), ("8001",), ("*",)).admits({"source": "audiosocket"})

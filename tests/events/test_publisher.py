import pytest

from agent.events.publisher import EventSettings


@pytest.mark.parametrize(
    ("number", "shown"), [("+15145550123", "********0123"), ("8001", "***1"), ("12", "**"), ("", "")]
)
def test_masking_shows_at_most_a_third_of_a_number(number, shown):
    event = {"caller": number, "callee": shown, "call_id": "x"}
    assert EventSettings(mask_numbers=True).masked(event) == event | {"caller": shown}
    assert EventSettings().masked(event) == event

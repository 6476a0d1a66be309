"""What is learnt from each leg's first answer."""

from collections.abc import Callable

from agent.decide.drift import DriftMonitor
from agent.events.types import Answer, Event, LegEnd


class FirstAnswers:
    """Passes events on, and adds `drift`. Later answers would count a long call several times."""

    def __init__(self, monitor: DriftMonitor, publish: Callable[[Event], None]) -> None:
        self.monitor = monitor
        self._publish = publish
        self._answered: set[str] = set()

    def publish(self, event: Event) -> None:
        self._publish(event)
        if isinstance(event, LegEnd):
            self._answered.discard(event.leg)
        elif isinstance(event, Answer) and event.leg not in self._answered:
            self._answered.add(event.leg)
            if drift := self.monitor.observe(event.table, event.scores, event.iss):
                self._publish(drift)

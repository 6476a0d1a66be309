"""One run: its programs, its calls, and what became of each leg."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeVar

from agent.demo.ports import HOST
from agent.events.record import Fields
from scripts.load.calls import Call
from scripts.load.programs import Agent, Program, Rsyslog, Usage, wait_for
from scripts.load.traffic import Traffic
from scripts.load.voices import Voice, answers

SAMPLE_S = 5.0

Started = TypeVar("Started", bound=Program)


class Story(NamedTuple):
    """One leg, as it was sent and as rsyslog heard of it."""

    call: Call
    voice: Voice
    events: list[Fields]

    @property
    def ends(self) -> int:
        return sum(event["event"] == "leg_end" for event in self.events)

    @property
    def scored(self) -> bool:
        first = answers(self.events)[:1]
        return any(each["p_spoof"] is not None and each.get("reason") != "overload" for each in first)

    def delay_s(self) -> float:
        """From the packet that the first answer needed. One that is not the rehearsal's never came."""
        for answer in answers(self.events)[:1]:
            if (number := self.voice.needed(answer)) is not None and number < len(self.call.sent):
                return float(answer["received"] - self.call.sent[number])
        return float("inf")


class Trial(ExitStack):
    def __init__(self, folder: Path, voices: Sequence[Voice]) -> None:
        super().__init__()
        self.folder, self.voices = folder, voices
        self.traffic = Traffic(voices)
        self.syslog = self.started(Rsyslog(folder))
        self.passed = True

    def started(self, program: Started) -> Started:
        program.start()
        self.callback(program.stop)
        return program

    def agent(self, *sources: str, node: str = "agent") -> Agent:
        return self.started(Agent(self.folder, node, sources, f"tcp://{HOST}:{self.syslog.port}"))

    def watch(self, agent: Agent) -> list[Usage]:
        """A list that grows by one every `SAMPLE_S`."""
        samples, over = [agent.usage()], threading.Event()

        def sample() -> None:
            while not over.wait(SAMPLE_S):
                samples.append(agent.usage())

        (thread := threading.Thread(target=sample)).start()
        self.callback(thread.join)
        self.callback(over.set)
        return samples

    def stories(self, calls: Iterable[Call], patience_s: float = 60) -> list[Story]:
        """Once they have all ended, or have had time to."""
        wait_for(lambda: all(story.ends for story in self._stories(calls)), patience_s)
        return self._stories(calls)

    def require(self, met: bool, finding: str) -> None:
        print(f"{'ok  ' if met else 'FAIL'}  {finding}", flush=True)
        self.passed &= met

    def note(self, finding: str) -> None:
        print(f"      {finding}", flush=True)

    def _stories(self, calls: Iterable[Call]) -> list[Story]:
        by_leg = defaultdict(list)
        for event in {event["id"]: event for event in self.syslog.events()}.values():
            if "leg" in event:
                by_leg[event["source"], event["call_id"], event.get("direction", "caller")].append(event)
        return [
            Story(call, voice, by_leg[call.source, call.call_id, direction])
            for call in calls
            for voice, direction in zip(call.voices, ("caller", "callee"), strict=False)
        ]

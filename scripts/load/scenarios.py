"""Each runs some traffic, and states its findings."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from agent.addresses import Address
from agent.engine import Engine
from agent.ingest.connections.pcm import CHANNEL
from agent.media.audio import Channel
from scripts.load.calls import AudioSocketCall, Call, OverheardCall, SiprecCall
from scripts.load.programs import Agent, Kamailio, Usage, wait_for
from scripts.load.trial import SAMPLE_S, Story, Trial
from scripts.load.voices import answers

LEGS = 200
CROWD = 550
RATE = 1.0
"""New legs a second."""
FULL_LOAD_S = 80
PCMU = Channel("PCMU", 64_000)


def siprec(trial: Trial) -> None:
    """200 legs by SIPREC (5 minutes)"""
    _steady(trial, SiprecCall, PCMU)


def audiosocket(trial: Trial) -> None:
    """200 legs by AudioSocket (5 minutes)"""
    _steady(trial, AudioSocketCall, CHANNEL)


def mirror(trial: Trial) -> None:
    """200 legs overheard on lo, which needs CAP_NET_RAW (5 minutes)"""
    _steady(trial, OverheardCall, PCMU)


def _steady(trial: Trial, kind: type[Call], channel: Channel) -> None:
    _rehearse(trial, channel)
    agent, traffic = trial.agent(kind.source), trial.traffic
    ways, call_s, usage = [(kind, agent.addresses[kind.source])], LEGS / RATE + 2, trial.watch(agent)
    traffic.run(ways, RATE, call_s, call_s)
    before_s = agent.cpu_s()
    full = traffic.run(ways, RATE, call_s, FULL_LOAD_S)
    traffic.run(ways, RATE, call_s, 10)  # The last of those are judged under the same load.
    trial.note(f"{(agent.cpu_s() - before_s) / (FULL_LOAD_S + 10):.2f} cores were used at full load")
    traffic.wind_down(6)
    trial.require(traffic.most_legs >= LEGS, f"{traffic.most_legs} legs were up at once")
    _require_scored(trial, _require_accounted(trial, agent), "in all")
    _require_prompt(trial, trial.stories(full), "at full load")
    _require_small(trial, usage)
    heard = _share_analysed(agent)
    trial.require(heard >= 0.95, f"{heard:.1%} of the speech was analysed")


def crowd(trial: Trial) -> None:
    """550 legs by SIPREC and AudioSocket, five new ones a second (2 minutes)"""
    agent, traffic = trial.agent("siprec", "audiosocket"), trial.traffic
    kinds: list[type[Call]] = [SiprecCall, AudioSocketCall]
    usage = trial.watch(agent)
    traffic.run([(kind, agent.addresses[kind.source]) for kind in kinds], 5 * RATE, 600, CROWD / (5 * RATE))
    traffic.wind_down(20)
    trial.require(traffic.most_legs >= CROWD, f"{traffic.most_legs} legs were up at once")
    _require_scored(trial, _require_accounted(trial, agent), "in all")
    _require_small(trial, usage)
    trial.note(f"{_share_analysed(agent):.1%} of the speech was analysed")


def overload(trial: Trial) -> None:
    """five times the rate of new legs for a minute, and then the usual (2 minutes)"""
    _rehearse(trial, CHANNEL)
    agent, traffic = trial.agent("audiosocket"), trial.traffic
    ways, call_s = [(AudioSocketCall, agent.addresses["audiosocket"])], LEGS / RATE / 5
    usage = trial.watch(agent)
    flood = traffic.run(ways, 5 * RATE, call_s, 60)
    traffic.run(ways, RATE, call_s, 15)
    after = traffic.run(ways, RATE, call_s, 30)
    traffic.wind_down(10)
    _require_accounted(trial, agent)
    firsts = Counter(
        each.get("reason", "commit") for story in trial.stories(flood) for each in answers(story.events)[:1]
    )
    trial.note(f"first answers in the flood: {dict(firsts)}; at most {max(usage).pss_mb:.0f} MB")
    _require_scored(trial, trial.stories(after), "from 15 s after the flood")
    _require_prompt(trial, trial.stories(after), "from 15 s after the flood")


def soak(trial: Trial) -> None:
    """short legs, a quarter by SIPREC and overheard too, which needs CAP_NET_RAW (30 minutes)"""
    agent = trial.agent("audiosocket", "siprec", "mirror")
    ways: list[tuple[type[Call], Address]] = [(AudioSocketCall, agent.addresses["audiosocket"])] * 3
    usage = trial.watch(agent)
    trial.traffic.run([*ways, (SiprecCall, agent.addresses["siprec"])], 1.15, 3, 1800)
    span = round(300 / SAMPLE_S)
    early, late = usage[span : 2 * span], usage[-span:]
    trial.traffic.wind_down(3)
    stories = _require_accounted(trial, agent)
    trial.require(len(stories) >= 2000, f"legs sent: {dict(Counter(each.call.source for each in stories))}")
    for measure, slack in (("anonymous_mb", 5), ("descriptors", 2)):
        was, now = (median(getattr(each, measure) for each in part) for part in (early, late))
        trial.require(now <= was + slack, f"{measure}: {was:.1f} in minutes 5 to 10, {now:.1f} in the last 5")
    trial.note(f"summed PSS was at most {max(usage).pss_mb:.0f} MB")


def outage(trial: Trial) -> None:
    """rsyslog is killed for 60 s, and the agent is restarted meanwhile (2 minutes)"""
    agent = trial.agent("audiosocket")
    with ThreadPoolExecutor() as threads:
        ways = [(AudioSocketCall, agent.addresses["audiosocket"])]
        calling = threads.submit(trial.traffic.run, ways, RATE, 20, 95)
        time.sleep(20)
        trial.syslog.stop(signal.SIGKILL)
        back = time.monotonic() + 60
        time.sleep(30)
        agent.stop()
        agent.start()
        time.sleep(back - time.monotonic())
        trial.syslog.start()
        calling.result()
    trial.traffic.wind_down(3)
    agent.stop()
    printed = [event["id"] for event in agent.events()]
    wait_for(lambda: len({event["id"] for event in trial.syslog.events()}) >= len(printed))
    received = [event["id"] for event in trial.syslog.events()]
    firsts = list(dict.fromkeys(received))
    trial.require(set(firsts) == set(printed), f"{len(firsts)} of {len(printed)} events arrived")
    trial.require(firsts == printed, f"they came in order, and {len(received) - len(firsts)} came again")


def failover(trial: Trial) -> None:
    """one of two agents behind Kamailio is killed (20 s)"""
    one, other = trial.agent("siprec", node="one"), trial.agent("siprec", node="other")
    kamailio = trial.started(Kamailio(trial.folder, [one.addresses["siprec"], other.addresses["siprec"]]))

    def nodes() -> Counter[str]:
        calls = [call for _ in range(6) for call in _one_call(trial, kamailio.address)]
        return Counter(event["node"] for story in trial.stories(calls) for event in story.events[-1:])

    trial.require((spread := nodes()) == {"one": 3, "other": 3}, f"6 SIPREC calls went to {dict(spread)}")
    one.stop(signal.SIGKILL)
    trial.require((spread := nodes()) == {"other": 6}, f"with one killed, 6 more went to {dict(spread)}")


def _one_call(trial: Trial, address: Address) -> list[Call]:
    calls = trial.traffic.run([(SiprecCall, address)], 1, 0.3, 0.1)
    trial.traffic.wind_down(1)
    return calls


def _rehearse(trial: Trial, channel: Channel) -> None:
    engine = Engine()
    for voice in trial.voices:
        voice.rehearse(engine, channel)


def _require_accounted(trial: Trial, agent: Agent) -> list[Story]:
    stories = trial.stories(trial.traffic.placed)
    whole = sum(story.ends == 1 and bool(answers(story.events)) for story in stories)
    failed = len(trial.traffic.failures)
    trial.require(agent.running and not failed, f"{failed} calls failed to connect")
    trial.require(whole == len(stories), f"{whole} of {len(stories)} legs had an answer and one leg_end")
    return stories


def _share_analysed(agent: Agent) -> float:
    ends = agent.events("leg_end")
    return float(sum(end["analysed_s"] for end in ends) / sum(end["speech_s"] for end in ends))


def _require_small(trial: Trial, usage: list[Usage]) -> None:
    peak = max(each.pss_mb for each in usage)
    trial.require(peak < 500, f"summed PSS was at most {peak:.0f} MB")


def _require_scored(trial: Trial, stories: list[Story], which: str) -> None:
    scored = sum(story.scored for story in stories)
    trial.require(scored >= 0.98 * len(stories), f"{scored} of {len(stories)} legs were scored, {which}")


def _require_prompt(trial: Trial, stories: list[Story], which: str) -> None:
    delays = [story.delay_s() for story in stories]
    middle, high, worst = np.quantile(delays, [0.5, 0.95, 1], method="higher")
    figures = f"{middle:.2f} s at the median, {high:.2f} s at 95% and {worst:.2f} s at worst"
    trial.require(high <= 0.5, f"{len(delays)} first answers {which} took {figures}")

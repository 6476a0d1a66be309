"""An evaluation, laid out for reading."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from agent.decide.tables import Tables
from agent.offline import metrics
from agent.offline.charts import Chart
from agent.offline.evaluate import Calls, ChannelReport, Figure, Group, scored
from agent.offline.sheets import Sheet
from agent.offline.trials import Result
from agent.settings import Policy

HEADINGS = {
    "eer": "EER %",
    "accused": "Genuine accused %",
    "caught": "Fakes caught %",
    "cleared": "Fakes cleared %",
    "deferred": "Deferred %",
    "decided_s": "Commit after, s",
    "calibration_error": "Calibration error %",
}
NOTE = "Brackets hold 95% intervals, from resampling speakers. Times are medians, in seconds of speech."
WRONG = {
    (False, "spoof"): "A genuine call was accused",
    (True, "bonafide"): "A fake was cleared",
    (True, "deferred"): "A fake got no verdict",
}
"""By whether the call is labelled as a fake, and its verdict."""
ISS_HEADINGS = {
    "flagged": "Flagged %",
    "auc": "AUC: ISS",
    "margin_auc": "AUC: margin",
    "shuffled_auc": "AUC: shuffled",
    "commit_error": "Wrong commits %",
    "without_sensitive": "Held back by ISS",
    "without_closest": "Held back by margin",
}
ISS_NOTE = (
    "An AUC says how well a measure finds the wrong answers, and 0.5 is chance. "
    "The last two columns are the wrong commits % once the riskiest fifth are held back."
)


def _cell(name: str, figure: Figure | None) -> str:
    if figure is None:
        return "-"
    value, low, high = (number * (1 if name == "decided_s" else 100) for number in vars(figure).values())
    return f"{value:.1f} [{low:.1f}, {high:.1f}]"


def _iss_cell(name: str, figures: Mapping[str, float]) -> str:
    if name not in figures:
        return "-"
    return f"{figures[name]:.3f}" if name.endswith("auc") else f"{figures[name] * 100:.1f}"


def _groups(title: str, kind: str, groups: Mapping[str, Group], note: str = "") -> Sheet:
    rows = [
        [name, str(group.genuine), str(group.fakes), *(_cell(key, group.figures[key]) for key in HEADINGS)]
        for name, group in groups.items()
    ]
    return Sheet(title, [kind, "Genuine", "Fakes", *HEADINGS.values()], rows, note)


def sheets(reports: Mapping[str, ChannelReport]) -> Iterator[Sheet]:
    yield _groups("By channel", "Channel", {name: report.overall for name, report in reports.items()}, NOTE)
    if eers := {name: report.detector_eers for name, report in reports.items() if report.detector_eers}:
        rows = [[name, *(f"{eer * 100:.1f}" for eer in each.values())] for name, each in eers.items()]
        yield Sheet("EER % of each detector", ["Channel", *next(iter(eers.values()))], rows)
    if iss := {name: report.iss for name, report in reports.items() if report.iss}:
        rows = [[name, *(_iss_cell(key, each) for key in ISS_HEADINGS)] for name, each in iss.items()]
        yield Sheet("Identity sensitivity", ["Channel", *ISS_HEADINGS.values()], rows, ISS_NOTE)
    for name, report in reports.items():
        if len(report.sources) > 1:
            yield _groups(f"By source, over {name}", "Source", report.sources)


def about(clips: Path, tables: Tables, policy: Policy) -> Sheet:
    """What a reader needs in order to repeat the evaluation."""
    bonafide, spoof = policy.thresholds(tables.bonafide_threshold, tables.spoof_threshold)
    rows = [
        ["Date", f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"],
        ["Ringtrue version", version("ringtrue")],
        ["Clip list", str(clips)],
        ["Thresholds", f"spoof {spoof:g}, bonafide {bonafide:g}"],
        *([f"Model {name}", checksum[:12]] for name, checksum in tables.models.items()),
    ]
    return Sheet("This evaluation", ["What", "Value"], rows)


def wrong_calls(channel: str, results: Sequence[Result]) -> Sheet:
    """Accused genuine calls, cleared fakes and deferred fakes, each with the most confident error first."""
    wrong = []
    for result in results:
        clip, end = result.trial.clip, result.events[-1]
        if (kind := (clip.spoof, end["verdict"])) in WRONG:
            p_spoof, more = end["p_spoof"], len(result.trial.clips) - 1
            name = f"{clip.path} and {more} more" if more else str(clip.path)
            row = [name, WRONG[kind], "-" if p_spoof is None else f"{p_spoof:.3f}", clip.speaker or "-"]
            confidence = 0 if p_spoof is None else abs(p_spoof - clip.spoof)
            wrong.append((list(WRONG).index(kind), -confidence, [*row, clip.generator]))
    headings = ["Call", "What went wrong", "p_spoof", "Speaker", "Generator"]
    rows = [row for *_, row in sorted(wrong)]
    return Sheet(
        f"Wrong calls, over {channel}", headings, rows, "" if rows else "No call was judged wrongly."
    )


def charts(channels: Mapping[str, Calls]) -> Iterator[Chart]:
    both = {name: pair for name, calls in channels.items() if (pair := scored(calls))}
    curves = {name: np.column_stack(metrics.error_curve(*pair)) * 100 for name, pair in both.items()}
    thinned = {name: curve[:: len(curve) // 500 + 1].tolist() for name, curve in curves.items()}
    yield Chart("Errors at every threshold", "Genuine taken for fake, %", "Fakes missed, %", thinned)
    bins = {
        name: (np.column_stack(metrics.reliability(*pair)[1:]) * 100).tolist() for name, pair in both.items()
    }
    yield Chart(
        "Calibration (the diagonal is perfect)", "p_spoof, %", "Fakes, at even odds, %", bins, diagonal=True
    )
    waits = {
        name: [
            (second, 100 * float(np.mean(calls["decided_s"] <= second)))
            for second in np.arange(0, 12.1, 0.25).tolist()
        ]
        for name, calls in channels.items()
    }
    yield Chart("Time to decision", "Seconds of speech", "Calls with a commit, %", waits, (12, 100))

"""An evaluation, laid out for reading."""

from collections.abc import Iterator, Mapping

import numpy as np

from agent.offline import metrics
from agent.offline.evaluate import Calls, ChannelReport, Figure, Group, scored
from agent.offline.sheets import Chart, Sheet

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

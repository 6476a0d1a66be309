import logging
import threading
import warnings

from agent import diagnostics
from tests.rig import wait_for

log = logging.getLogger("a.library")


def test_a_callers_text_cannot_forge_a_line(capfd):
    with diagnostics.to_stderr():
        log.warning("from %s", "a\nringtrue: forged\x1b[2J" + "x" * 70_000)
        try:
            raise ValueError("b\nringtrue: forged")
        except ValueError:
            log.exception("it failed")
    first, second, *traceback = capfd.readouterr().err.splitlines()
    assert first.startswith(r"ringtrue: from a\nringtrue: forged\x1b[2Jxx") and len(first) < 2100
    assert (second, traceback[-1]) == ("ringtrue: it failed", "    ringtrue: forged")


def test_warnings_and_the_exceptions_of_threads_go_the_same_way(capfd):
    with warnings.catch_warnings(), diagnostics.to_stderr():
        warnings.simplefilter("always")
        warnings.warn("old", stacklevel=1)
        (thread := threading.Thread(target=lambda: 1 / 0)).start()
        thread.join()
    written = capfd.readouterr().err
    assert "UserWarning: old" in written and "ringtrue: a thread failed" in written


def test_messages_past_the_limit_are_counted_while_nothing_reads_them(monkeypatch):
    written, writing, release = [], threading.Event(), threading.Event()

    def write(descriptor, data):
        writing.set()
        release.wait()
        written.append(data.decode())

    monkeypatch.setattr(diagnostics, "write_all", write)
    monkeypatch.setattr(diagnostics, "WAITING_MESSAGES", 5)
    with diagnostics.to_stderr():
        log.warning("first")
        writing.wait()
        for number in range(7):
            log.warning("%d", number)
        release.set()
        wait_for(lambda: len(written) == 6)
        log.warning("last")
    wait_for(lambda: len(written) == 7)
    assert written[-1] == "ringtrue: 2 messages could not be written\nringtrue: last\n"

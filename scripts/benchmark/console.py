"""Times the console's pages and searches over HTTP, with a million legs stored.

python -m scripts.benchmark.console [--legs N] [--keep FOLDER]
"""

import argparse
import base64
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from agent.actions.webhook import signature
from agent.console import legs
from agent.console.accounts import Accounts
from agent.console.database import Database
from agent.console.intake import Arrival, EventIntake
from agent.demo.ports import HOST, free_port
from agent.events.record import render, stamp
from agent.offline.sheets import Sheet
from agent.settings import ConsoleSettings, load_console_config
from agent.settings.console import DAY_S

DAYS = 250
RUNS = 7
PASSWORD = "only for the benchmark"
BUSY_LINE = "+15145550100"
"""Every call goes to this number, so a search for it matches them all."""


def call(number: int, started: float, chance: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Two legs. One caller in 25 is accused, in one of 20 voices, and one in 500 sounds like somebody."""
    caller = f"+1{chance.integers(2 * 10**9, 10**10)}"
    for side in ("caller", "callee"):
        accused = side == "caller" and number % 25 == 0
        p_spoof = round(chance.uniform(0.96, 1) if accused else chance.beta(1, 3) * 0.96, 5)
        verdict = "spoof" if accused else "bonafide" if p_spoof < 0.5 else "deferred"
        about = {
            **{"node": f"gw{number % 4}", "leg": f"{number}-{side}", "call_id": f"{number}@pbx.example.com"},
            **{"codec": "PCMU", "source": "siprec", "peer": f"192.0.2.{number % 50}", "direction": side},
            **{"caller": caller, "callee": BUSY_LINE},
            **{"verdict": verdict, "p_spoof": p_spoof, "id": f"{number}-{side}"},
        }
        about |= {"sounds_like": "Finance director"} if number % 500 == 0 else {}
        end: dict[str, Any] = {
            "id": f"{number}-{side}-end",
            "p_peak": p_spoof,
            "audio_s": 192,
            "speech_s": 80,
            "analysed_s": 79,
        }
        end["timeline"] = {"step_s": 4, "percent": chance.integers(0, 100, 48).tolist(), "voice": [1] * 48}
        if accused:
            embedding = np.random.default_rng(number // 25 % 20).integers(-127, 127, 192, np.int8)
            end["voiceprint"] = {"model": "m", "embedding": base64.b64encode(embedding.tobytes()).decode()}
        first = {"event": "defer" if verdict == "deferred" else "commit", "at_s": 3}
        for fields, after_s in ((first, 3), ({"event": "leg_end", **end}, 192)):
            yield stamp(about | fields, datetime.fromtimestamp(started + after_s, timezone.utc))


def fill(database: Database, settings: ConsoleSettings, total: int) -> None:
    """One day's calls come in as events. SQL copies them to the earlier days, with other callers' numbers."""
    chance, calls, now = np.random.default_rng(0), total // DAYS // 2, time.time()
    events = (each for n in range(calls) for each in call(n, now - 200 - n * DAY_S / calls, chance))
    EventIntake(database, settings).take(map(Arrival.of, events))
    for leg_id in range(1, 2 * calls, 100):  # Half of the alerts are left waiting.
        legs.mark(database, leg_id, "real" if leg_id % 300 == 1 else "fraud", "", "benchmark")
    changed = {
        "id": "id + :day * :legs",
        "key": "randomblob(16)",
        "call_id": ":day || '-' || call_id",
        "started": f"started - :day * {DAY_S}",
        "ended": f"ended - :day * {DAY_S}",
        "day": "date(day, -:day || ' days')",
        "caller_key": "((substr(caller_key, 1, 9) + :day * 7654321) % 1000000000) || substr(caller_key, 10)",
    }
    columns = ", ".join(
        changed.get(row["name"], row["name"]) for row in database.execute("PRAGMA table_info(legs)")
    )
    copies = (
        f"INSERT INTO legs SELECT {columns} FROM legs WHERE id <= :legs",
        "INSERT INTO events SELECT leg + :day * :legs, id, body FROM events WHERE leg <= :legs",
        f"INSERT INTO voiceprints SELECT leg + :day * :legs, model, at - :day * {DAY_S}, embedding "
        "FROM voiceprints WHERE leg <= :legs",
    )
    database.execute("PRAGMA cache_size=-500000")
    with database.transaction():
        for day, copy in itertools.product(range(1, DAYS), copies):
            database.execute(copy, {"day": day, "legs": 2 * calls})
    Accounts(database).set_password("benchmark", PASSWORD, new=True)


def pages(database: Database) -> dict[str, str]:
    caller = legs.load(database, [3])[0].summary.last.caller or ""
    long_ago = date.today() - timedelta(DAYS - 10)
    return {
        "To review": "/",
        "To review, last page": "/?page=1000000",
        "All calls": "/calls",
        "Search: one caller": f"/calls?number={caller[2:]}",
        "Search: last 4 digits": f"/calls?number={caller[-4:]}",
        "Search: a number on every call": f"/calls?number={BUSY_LINE[1:]}",
        "Search: that number, and a verdict that none has": "/calls?number=0100&verdict=impersonation",
        "Search: person": "/calls?person=Finance+director",
        "Search: an old day and a verdict": f"/calls?from={long_ago}&to={long_ago}&verdict=deferred",
        "Search: a mark that none has": "/calls?mark=harmless",
        "A call with linked voices": "/calls/51",
        "Trends, 365 days": "/trends?days=365",
        "Threshold, 365 days": "/threshold?days=365",
    }


def timed(request: Callable[[], httpx.Response], pid: int) -> list[str]:
    def cpu_s() -> float:
        return (
            sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))
            / 1e9
        )

    before, took = cpu_s(), []
    for _ in range(RUNS):
        began = time.perf_counter()
        request().raise_for_status()
        took.append(time.perf_counter() - began)
    return [
        f"{1000 * seconds:.0f}" for seconds in (statistics.median(took), max(took), (cpu_s() - before) / RUNS)
    ]


def measure(folder: Path, total: int) -> Sheet:
    config, address = folder / "console.toml", f"{HOST}:{free_port()}"
    config.write_text(f'listen = "{address}"\ndatabase = "db"\nlink_voices = true\nvoiceprint_days = 365')
    settings = load_console_config(config)
    with closing(Database(settings.database)) as database:
        if not database.value("SELECT 1 FROM users"):
            fill(database, settings, total)
        paths, secret = pages(database), database.secret("webhook")
        stored = database.value("SELECT count(*) FROM legs")
    fresh = (
        each
        for n in itertools.count(time.time_ns())
        for each in call(n, time.time(), np.random.default_rng())
    )

    def post() -> httpx.Response:
        body, now = render(next(fresh)).encode(), str(int(time.time()))
        signed = {"Ringtrue-Timestamp": now, "Ringtrue-Signature": signature(secret, now, body)}
        return client.post("/events", content=body, headers=signed)

    command = [str(Path(sys.executable).with_name("ringtrue")), "console", "--config", str(config)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client,
    ):
        try:
            assert server.stdout and server.stdout.readline()
            token = re.findall(r'name="csrf_token" value="(.*?)"', client.get("/login").text)[0]
            client.post("/login", data={"csrf_token": token, "name": "benchmark", "password": PASSWORD})
            assert "This voice also called" in client.get(paths["A call with linked voices"]).text
            requests: dict[str, Callable[[], httpx.Response]] = {
                name: partial(client.get, path) for name, path in paths.items()
            }
            rows = [
                [name, *timed(each, server.pid)]
                for name, each in (requests | {"Storing an event": post}).items()
            ]
            peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]
        finally:
            server.terminate()
    size = settings.database.stat().st_size
    note = f"The file has {size / 1e6:,.0f} MB. The console took {int(peak_kb) // 1000} MB of memory."
    return Sheet(
        f"{stored:,} legs", ["Request", "Median, ms", "Slowest, ms", "Console's CPU, ms"], rows, note
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--legs", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the database here for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(measure(args.keep or Path(folder), args.legs).text())


if __name__ == "__main__":
    main()

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

from tests.console.events import leg, store
from tests.console.process import Client, configured, serving
from tests.rig import wait_for

KILLS = 3


def test_a_kill_during_writes_loses_no_acknowledged_event_or_mark(console, tmp_path):
    store(console, leg("marked"))
    console.database.close()  # So that each start has to recover the write-ahead log by itself.
    events, notes, serials, chance = set(), set(), itertools.count(), random.Random(0)

    def send(client):
        with suppress(OSError, HTTPException):
            for event in itertools.chain.from_iterable(map(leg, serials)):
                client.send(event)
                events.add(event["id"])

    def mark(client):
        with suppress(OSError, HTTPException):
            for note in map(str, serials):
                client.submit("/calls/1", mark="fraud", note=note)
                notes.add(note)

    for _ in range(KILLS):
        with ThreadPoolExecutor(4) as writers, serving("--config", configured(tmp_path)) as process:
            (reviewer := Client(process.url)).log_in()
            jobs = [
                writers.submit(mark, reviewer),
                *(writers.submit(send, Client(process.url)) for _ in range(3)),
            ]
            goal = len(events) + chance.randint(20, 40), len(notes) + 2
            wait_for(lambda goal=goal: len(events) >= goal[0] and len(notes) >= goal[1])
            assert not any(job.done() for job in jobs)
            process.kill()

    value = console.database.value
    assert events <= {row[0] for row in console.database.execute("SELECT id FROM events")}
    assert notes <= {row[0] for row in console.database.execute("SELECT note FROM marks")}
    assert value("PRAGMA integrity_check") == "ok"
    assert value("SELECT count(DISTINCT leg) FROM events") == value("SELECT count(*) FROM legs")
    assert value("SELECT sum(legs) FROM tallies WHERE kind = 'node'") == value("SELECT count(*) FROM legs")

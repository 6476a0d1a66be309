import json
from contextlib import closing

from agent.daemon.ledger import Ledger
from agent.events.publisher import Publisher
from agent.events.spool import DiskSpool
from agent.events.stdout import Stdout
from agent.leg import LegInfo
from agent.settings import EventSettings
from tests.events.examples import example


def test_a_masked_number_reaches_neither_the_disk_nor_an_event(tmp_path, capfd):
    settings, number = EventSettings(mask_numbers=True), "+15145550123"
    with closing(DiskSpool(tmp_path)) as spool:
        Ledger(spool, settings.mask_numbers).opened(LegInfo("leg", "call", "PCMU", {"caller": number}))
    assert number.encode() not in b"".join(path.read_bytes() for path in tmp_path.iterdir())
    with closing(DiskSpool(tmp_path)) as spool, closing(Publisher([Stdout()], settings)) as publisher:
        for event in (
            *Ledger(spool, settings.mask_numbers).orphans(),
            example({"event": "call_refused", "caller": number}),
        ):
            publisher.publish(event)
    events = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert [(event["event"], event["caller"]) for event in events] == [
        (kind, "********0123") for kind in ("defer", "leg_end", "call_refused")
    ]

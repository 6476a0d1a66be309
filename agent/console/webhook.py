"""Where gateways post their events."""

import hmac
import json
import re
import time

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from agent.actions.webhook import signature
from agent.console.context import current
from agent.console.intake import Arrival, EventIntake
from agent.errors import InputError

PATH = "/events"
CLOCK_TOLERANCE_S = 300

blueprint = Blueprint("webhook", __name__)


@blueprint.post(PATH)
def receive() -> ResponseReturnValue:
    """The answer goes out only once the event is on disk."""
    console, body = current(), request.get_data()
    _check_signature(console.webhook_secrets, body)
    try:
        arrival = Arrival.of(json.loads(body))
    except InputError as error:  # The gateway keeps it until this console has been upgraded.
        abort(503, str(error))
    except (ValueError, RecursionError) as error:
        abort(400, f"this is not a valid event: {error}")
    if not arrival.gateway.id:
        abort(400, "the event has no id")
    EventIntake(console.database, console.settings).take([arrival])
    return "", 204


def _check_signature(secrets: tuple[str, ...], body: bytes) -> None:
    sent, given = (request.headers.get(f"Ringtrue-{name}", "") for name in ("Timestamp", "Signature"))
    if not (re.fullmatch(r"[0-9]{1,12}", sent) and given.isascii()):
        abort(401, "the request is not signed")
    if not any(hmac.compare_digest(signature(secret, sent, body), given) for secret in secrets):
        abort(401, "the signature is wrong: check the gateway's secret")
    if abs(time.time() - int(sent)) > CLOCK_TOLERANCE_S:
        abort(401, f"the gateway's clock and the console's differ by more than {CLOCK_TOLERANCE_S} s")

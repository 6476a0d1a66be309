"""Tells people of alerts by email or chat, through Apprise."""

import logging
import re
from collections.abc import Iterator

from agent.errors import InputError
from agent.events.destination import Destination, Record, Refused
from agent.events.record import moment_of
from agent.events.severity import Alert, is_alert
from agent.events.types import Event, Impersonation
from agent.settings import NotifySettings

TIMEOUT_S = 30.0
IMPERSONATIONS = {
    "synthetic": "The voice sounds like {}, and is probably synthetic.",
    "above_baseline": "The voice sounds like {}, but far more synthetic than their own recordings.",
    "wrong_voice": "The call is from a number of {}, but the voice is not theirs.",
}


def notifiers(settings: NotifySettings) -> Iterator["Notifier"]:
    """One for each URL, so that a service that is down neither delays another nor makes it repeat itself."""
    for place, url in enumerate(dict.fromkeys(url.strip() for url in settings.urls), 1):
        yield Notifier(url, place)


class Notifier(Destination):
    durable = True

    def __init__(self, url: str, place: int) -> None:
        try:
            import apprise
        except ImportError:
            raise InputError("[notify] needs Apprise: install Ringtrue with its `notify` extra") from None
        logging.getLogger("apprise").propagate = False  # Its lines can quote a URL, with the password.
        self.name = "notify" if place == 1 else f"notify-{place}"
        asset = apprise.AppriseAsset(app_id="Ringtrue", app_desc="Ringtrue", async_mode=False)
        if not (service := apprise.Apprise.instantiate(url, asset=asset)):
            raise InputError(f"URL {place} of notify.urls is not one that Apprise can use")
        self._service_name = str(service.service_name)
        self._apprise = apprise.Apprise(service, asset=asset)

    def wants(self, event: Event) -> bool:
        return is_alert(event)

    def send(self, record: Record) -> None:
        if is_alert(record.event):
            self._notify(*message(record.event))

    def try_out(self, record: Record) -> str:
        self._notify("Ringtrue: test message", "`ringtrue check` sent this. Alerts will arrive the same way.")
        return f"a test message was sent by {self._service_name}"

    def _notify(self, title: str, body: str) -> None:
        """Apprise does not tell a refusal from an outage, but an alert is tried again after either."""
        with self._apprise.notify(body, title, "warning", "text", timeout=TIMEOUT_S) as result:
            if not result:
                causes = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
                raise Refused(f"{self._service_name}: {causes or 'the message was not taken'}")


def message(alert: Alert) -> tuple[str, str]:
    """The title and the body."""
    if isinstance(alert, Impersonation):
        person = alert.sounds_like
        title = f"Ringtrue: somebody may be posing as {person}"
        finding = IMPERSONATIONS[alert.reason].format(person)
    else:
        title, finding = "Ringtrue: possible fake voice on a call", "The voice is probably synthetic."
    lines = [f"{finding} Ringtrue can be wrong, so ask for another proof of identity.", ""]
    lines.append(f"Time: {moment_of(alert.time):%Y-%m-%d %H:%M:%S} UTC")
    details = {"From": alert.caller, "To": alert.callee, "Speaker": alert.direction, "Call ID": alert.call_id}
    lines += [f"{label}: {_inert(text)}" for label, text in details.items() if text]
    lines.append(f"Gateway: {alert.node}")
    if alert.p_spoof is not None:
        lines.append(f"Score (p_spoof): {alert.p_spoof:.3f}")
    return title, "\n".join(lines)


def _inert(text: str) -> str:
    """A caller's text, in a form that no chat or mail program reads as a mention, a link or a new line."""
    text = re.sub(r"[^\w+*.@-]", "?", text).replace("@", "(at)")
    return re.sub(r"\.(?=[^\W\d])", "(.)", text)

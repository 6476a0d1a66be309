"""The web application: its parts, and the protection that every request passes through."""

import logging
import sqlite3

from flask import Flask, Response, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug.exceptions import HTTPException

from agent.addresses import Address
from agent.console import display, login, pages, webhook
from agent.console.context import Console
from agent.console.intake import MOST_EVENT_BYTES

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


def create_app(console: Console) -> Flask:
    app = Flask(__name__)
    app.extensions["console"] = console
    app.config.update(
        SECRET_KEY=console.database.secret("cookies"),
        MAX_CONTENT_LENGTH=MOST_EVENT_BYTES,
        # Browsers share a host's cookies between its ports.
        SESSION_COOKIE_NAME=f"ringtrue-{Address.parse(console.settings.listen).port}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=console.settings.proxy is not None,
        WTF_CSRF_TIME_LIMIT=None,  # A token lasts as long as its login.
    )
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.before_request(login.require)
    CSRFProtect(app).exempt(webhook.blueprint)  # A gateway signs its requests instead.
    for part in (login, pages, webhook):
        app.register_blueprint(part.blueprint)
    app.after_request(_protect)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(sqlite3.OperationalError, _unavailable)
    display.install(app.jinja_env, console.settings)
    return app


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _refused(error: HTTPException) -> ResponseReturnValue:
    stale = "That form came from another site or an earlier login. Go back, reload the page and try again."
    text = stale if isinstance(error, CSRFError) else error.description
    return _error(error.code or 500, error.name, text or "")


def _unavailable(error: sqlite3.OperationalError) -> ResponseReturnValue:
    log.error("the database failed: %s", error)
    return _error(503, "Not saved", f"The database could not be used ({error}). Go back and try again.")


def _error(status: int, title: str, text: str) -> ResponseReturnValue:
    if request.blueprint == webhook.blueprint.name:
        return Response(text + "\n", status, mimetype="text/plain")
    return render_template("error.html", title=title, text=text), status

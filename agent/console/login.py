"""Logging in and out, and the rule that every other page needs a login."""

import re

from flask import Blueprint, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from agent.console.accounts import ATTEMPT_WINDOW_S, Accounts, TooManyAttempts
from agent.console.context import current

OPEN = ("login.form", "login.submit", "webhook.receive", "static", "pages.shared_style")
"""A page that is not named here is closed, so a new one cannot be left open by mistake."""

blueprint = Blueprint("login", __name__)


def require() -> ResponseReturnValue | None:
    if request.endpoint in OPEN:
        return None
    g.user = Accounts(current().database).user_of(session.get("login", ""))
    if g.user:
        return None
    wanted = request.full_path.removesuffix("?")
    return redirect(url_for("login.form", next=None if wanted in ("/", "/logout") else wanted), 303)


@blueprint.get("/login")
def form(problem: str = "") -> str:
    return render_template("login.html", problem=problem, anybody=Accounts(current().database).names())


@blueprint.post("/login")
def submit() -> ResponseReturnValue:
    name, password = request.form.get("name", ""), request.form.get("password", "")
    try:
        token = Accounts(current().database).log_in(name, password, request.remote_addr or "")
    except TooManyAttempts:
        problem = f"There have been too many wrong passwords. Try again in {ATTEMPT_WINDOW_S // 60} minutes."
        return form(problem), 429
    if token is None:
        return form("The name or the password is wrong."), 403
    session.clear()
    session["login"] = token
    wanted = request.args.get("next", "")
    return redirect(wanted if re.fullmatch(r"/\w[ -~]*", wanted) else "/", 303)  # Never to another site.


@blueprint.post("/logout")
def leave() -> ResponseReturnValue:
    Accounts(current().database).log_out(session["login"])
    session.clear()
    return redirect(url_for("login.form"), 303)

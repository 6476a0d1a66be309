import time
from dataclasses import replace

import pytest

from agent.console import accounts
from agent.console.accounts import ATTEMPTS_PER_ADDRESS, ATTEMPTS_PER_NAME, Accounts, TooManyAttempts
from agent.console.app import create_app
from agent.errors import InputError
from tests.console.events import PASSWORD, leg, store


def later(monkeypatch, seconds):
    then = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: then)


def test_every_page_but_the_login_needs_one(console, stranger):
    store(console, leg(1))
    open_to_all = set()
    for rule in stranger.application.url_map.iter_rules():
        path = rule.build({"leg_id": 1, "filename": "console.css"}, append_unknown=False)[1]
        with stranger.get(path) if "GET" in rule.methods else stranger.submit(path, mark="real") as answer:
            if not (answer.location or "").startswith("/login"):
                open_to_all.add(path)
    assert open_to_all == {"/login", "/events", "/report.css", "/static/console.css"}
    assert console.database.value("SELECT count(*) FROM marks") == 0


def test_a_form_without_its_token_is_refused(console, reviewer):
    store(console, leg(1))
    for path in ("/calls/1", "/logout", "/login"):
        assert (
            reviewer.post(path, data={"mark": "real", "name": "reviewer", "password": PASSWORD}).status_code
            == 400
        )
    assert console.database.value("SELECT count(*) FROM marks") == 0


@pytest.mark.parametrize("path", ["/", "/login", "/calls/7", "/calls.csv"])
def test_no_page_may_run_a_script_be_framed_or_be_cached(reviewer, path):
    headers = reviewer.get(path).headers
    policy = headers["Content-Security-Policy"]
    assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy) == (True, True)
    assert ("script" in policy, "unsafe" in policy, headers["Cache-Control"]) == (False, False, "no-store")


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/calls?number=1", "/calls?number=1"),
        ("//example.com", "/"),
        ("/\\example.com", "/"),
        ("http://example.com", "/"),
    ],
)
def test_a_login_leads_on_only_within_the_console(stranger, wanted, reached):
    assert stranger.submit(f"/login?next={wanted}", name=" Reviewer", password=PASSWORD).location == reached


def test_behind_a_proxy_the_cookie_is_for_https_only(console):
    proxied = replace(console, settings=replace(console.settings, proxy="127.0.0.1"))
    cookie = create_app(proxied).test_client().get("/login").headers["Set-Cookie"]
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))


def test_wrong_passwords_lock_a_name_for_a_while(stranger, monkeypatch):
    def attempt(password):
        return stranger.submit("/login", name="reviewer", password=password).status_code

    assert [attempt("wrong") for _ in range(ATTEMPTS_PER_NAME - 1)] + [attempt(PASSWORD)] == [403] * 4 + [303]
    assert [attempt("wrong") for _ in range(ATTEMPTS_PER_NAME)] + [attempt(PASSWORD)] == [403] * 5 + [429]
    later(monkeypatch, accounts.ATTEMPT_WINDOW_S + 1)
    assert attempt(PASSWORD) == 303


def test_one_address_cannot_try_many_names(console):
    users = Accounts(console.database)
    assert not any(
        users.log_in(f"name {number}", "wrong", "192.0.2.1") for number in range(ATTEMPTS_PER_ADDRESS)
    )
    with pytest.raises(TooManyAttempts):
        users.log_in("reviewer", PASSWORD, "192.0.2.1")
    assert users.log_in("reviewer", PASSWORD, "192.0.2.2")


@pytest.mark.parametrize("ending", ["logout", "password", "removal", "time"])
def test_a_copied_cookie_stops_working_when_its_login_ends(console, reviewer, monkeypatch, ending):
    cookie, users = reviewer.get_cookie("ringtrue-8470"), Accounts(console.database)
    assert reviewer.get("/").status_code == 200
    {
        "logout": lambda: reviewer.submit("/logout"),
        "password": lambda: users.set_password("reviewer", PASSWORD + "2", new=False),
        "removal": lambda: users.remove("reviewer"),
        "time": lambda: later(monkeypatch, accounts.LOGIN_S + 1),
    }[ending]()
    reviewer.set_cookie(cookie.key, cookie.value)
    assert reviewer.get("/").location == "/login"


def test_no_password_or_token_is_stored(console):
    users = Accounts(console.database)
    token = users.log_in("reviewer", PASSWORD, "")
    users.log_in(PASSWORD, "typed into the wrong box", "")
    stored = b"".join(path.read_bytes() for path in console.settings.database.parent.iterdir())
    assert (b"scrypt:" in stored, PASSWORD.encode() in stored, token.encode() in stored) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("name", "password", "new", "cause"),
    [
        ("other", "x" * 11, True, "12 to 256"),
        ("other", "x" * 257, True, "12 to 256"),
        ("REVIEWER", PASSWORD, True, "already"),
        ("other", PASSWORD, False, "no user other"),
        (" ", PASSWORD, True, "a name needs"),
    ],
)
def test_a_bad_account_is_refused(console, name, password, new, cause):
    with pytest.raises(InputError, match=cause):
        Accounts(console.database).set_password(name, password, new=new)

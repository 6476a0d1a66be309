"""Reviewers, their passwords and their logins."""

import hashlib
import hmac
import secrets
import time
import unicodedata

from werkzeug.security import check_password_hash, generate_password_hash

from agent.console.database import Database
from agent.errors import InputError

HASH = "scrypt"
SHORTEST_PASSWORD = 12
LONGEST_PASSWORD = 256
LONGEST_NAME = 100
LOGIN_S = 12 * 3600
ATTEMPT_WINDOW_S = 15 * 60
ATTEMPTS_PER_NAME = 5
ATTEMPTS_PER_ADDRESS = 30


class TooManyAttempts(Exception):
    """The name or the address has had its share of wrong passwords for now."""


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def names(self) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM users")]

    def set_password(self, name: str, password: str, *, new: bool) -> None:
        """Also ends that user's logins, and lifts a lockout."""
        name, password = _plain(name), unicodedata.normalize("NFKC", password)
        if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
            raise InputError(f"a name needs 1 to {LONGEST_NAME} printable characters")
        if not (SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD and password.isprintable()):
            raise InputError(
                f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} printable characters"
            )
        hashed = generate_password_hash(password, HASH)
        with self._database.transaction():
            if not new:
                self.remove(name)
            elif name in self.names():
                raise InputError(f"there is a user {name} already")
            self._database.execute("INSERT INTO users VALUES (?, ?)", [name, hashed])
            self._forget_attempts(name)

    def remove(self, name: str) -> None:
        """Their logins end at once. Their marks keep their name."""
        if _plain(name) not in self.names():
            raise InputError(f"there is no user {name}")
        self._database.execute("DELETE FROM users WHERE name = ?", [_plain(name)])

    def log_in(self, name: str, password: str, address: str) -> str | None:
        """A token for the browser to keep, or None if the name or the password is wrong."""
        name, password = _plain(name), unicodedata.normalize("NFKC", password)
        self._count_attempt(name, address)
        hashed = self._database.value("SELECT password FROM users WHERE name = ?", [name])
        if hashed is None:
            generate_password_hash(password, HASH)  # An unknown name takes as long as a known one.
        if hashed is None or not check_password_hash(hashed, password):
            return None
        token = secrets.token_urlsafe(32)
        with self._database.transaction():
            self._forget_attempts(name)
            self._database.execute("DELETE FROM logins WHERE expires < ?", [time.time()])
            added = self._database.execute(  # Unless the password was changed while it was being checked.
                "INSERT INTO logins SELECT ?, name, ? FROM users WHERE name = ? AND password = ?",
                [_digest(token), time.time() + LOGIN_S, name, hashed],
            )
        return token if added.rowcount else None

    def user_of(self, token: str) -> str | None:
        name: str | None = self._database.value(
            "SELECT name FROM logins WHERE token = ? AND expires > ?", [_digest(token), time.time()]
        )
        return name

    def log_out(self, token: str) -> None:
        self._database.execute("DELETE FROM logins WHERE token = ?", [_digest(token)])

    def _count_attempt(self, name: str, address: str) -> None:
        """Before the password is checked, so that concurrent guesses get no more tries."""
        hidden, now = self._hidden(name), time.time()
        with self._database.transaction():
            self._database.execute("DELETE FROM attempts WHERE at < ?", [now - ATTEMPT_WINDOW_S])
            by_name, by_address = self._database.execute(
                "SELECT total(name = ?), total(address = ?) FROM attempts", [hidden, address]
            ).fetchone()
            if by_name >= ATTEMPTS_PER_NAME or by_address >= ATTEMPTS_PER_ADDRESS:
                raise TooManyAttempts
            self._database.execute("INSERT INTO attempts VALUES (?, ?, ?)", [hidden, address, now])

    def _forget_attempts(self, name: str) -> None:
        self._database.execute("DELETE FROM attempts WHERE name = ?", [self._hidden(name)])

    def _hidden(self, name: str) -> str:
        """People type their password into the name's box, so tried names are not stored as they are."""
        return hmac.digest(self._database.secret("attempts").encode(), name.encode(), "sha256")[:6].hex()


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).lower().split())


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()

"""TLS for the connections that Ringtrue makes. The other end's certificate and name are always verified."""

import ssl
from pathlib import Path

from agent.errors import InputError


def client_context(
    table: str, ca: Path | None, certificate: Path | None = None, key: Path | None = None
) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(f"{table}.ca: {ca} must be a readable PEM file: {error}") from None
    if ca:  # Python 3.13 would refuse a private CA that lacks the keyUsage extension. Earlier ones take it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate:
        load_certificate(context, table, certificate, key)
    return context


def load_certificate(context: ssl.SSLContext, table: str, certificate: Path, key: Path | None) -> None:
    try:
        context.load_cert_chain(certificate, key, password="")  # Never ask at a terminal.
    except OSError as error:
        raise InputError(
            f"{table}.certificate and key must be readable PEM files that match, with no password: {error}"
        ) from None

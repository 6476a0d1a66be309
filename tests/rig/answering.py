"""The two sources that answer SIP, each run with a recorder as its consumer."""

import socket
import ssl
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.sip.source import SipSource
from agent.ingest.siprec.source import SiprecSource
from agent.settings import SiprecSettings, SipSettings, TlsSettings
from tests.rig import program, speech
from tests.rig.recorder import running
from tests.rig.recording_client import Client, packets

SOURCES = {"siprec": (SiprecSettings, SiprecSource), "sip": (SipSettings, SipSource)}
SPEECH = speech(seconds=1)


@contextmanager
def serving(table, host="127.0.0.1", **keys):
    """The recorder also gets the `table`, its `source` and its `address`."""
    if table == "sip":
        pytest.importorskip("pjsua2")
    settings_class, source_class = SOURCES[table]
    settings = settings_class(f"{host}:{free_port(keys.get('workers', 1))}", **{"probe_s": 600} | keys)
    try:
        source = source_class(settings)
    except InputError as error:
        if "this pjsua2 was built" in str(error):
            pytest.skip(str(error))
        raise
    with running(source) as recorder:
        recorder.table, recorder.source, recorder.address = table, source, settings.address
        yield recorder


def hears_a_call(agent, **client):
    with Client(agent.address, **client) as caller:
        assert caller.invite().status == 200
        caller.send(packets(SPEECH))
        caller.request("BYE")
    return np.array_equal(agent.ended(caller.call_id)[0].pcm, SPEECH)


def self_signed(folder, verify_peers=False):
    """TLS settings, with a certificate that is its own authority."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=agent".split()  # noqa: SIM905
    subprocess.run(
        [program("openssl"), *make, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return TlsSettings(certificate, key, free_port(), certificate if verify_peers else None)


def tls_connection(tls, with_certificate=True):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(tls.certificate)
    if with_certificate:
        context.load_cert_chain(tls.certificate, tls.key)
    return context.wrap_socket(socket.create_connection(("127.0.0.1", tls.port)), server_hostname="agent")

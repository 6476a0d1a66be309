"""PJSIP, set up to listen: no sound device, no registration, and no thread that calls into Python."""

from ipaddress import ip_address
from typing import Any

import pjsua2 as pj

from agent.addresses import Address
from agent.errors import InputError
from agent.ingest.sip import native
from agent.ingest.sip.media import BRIDGE_FRAME_MS, BRIDGE_RATE
from agent.media.formats import registered_name
from agent.settings import SipSettings, TlsSettings

OLDEST_OPENSSL = 0x30000000


def start(library: Any, account: Any, settings: SipSettings) -> dict[str, Any]:
    """Start listening, and describe the build."""
    version = library.libVersion()
    if (version.major, version.minor) not in native.VERSIONS:
        known = ", ".join(f"{major}.{minor}" for major, minor in native.VERSIONS)
        raise InputError(f"[sip] works with PJSIP {known}, and this is {version.full}: use [siprec] instead")
    native.silence_log()
    if settings.address.ipv6 and pj.AccountConfig().mediaConfig.ipv6Use == pj.PJSUA_IPV6_DISABLED:
        raise InputError("sip.listen: this pjsua2 was built without IPv6 (PJ_HAS_IPV6): use [siprec]")
    try:
        library.libCreate()
        library.libInit(_library_config(settings))
        if not (native_siprec := native.speaks_siprec()):
            native.accept_siprec()
        _listen(library, settings)
        library.libStart()
        account.create(_account_config(settings, native_siprec), True)
    except pj.Error as error:
        raise InputError(f"PJSIP cannot start: {error.info()}") from None
    codecs = [registered_name(each.codecId.split("/")[0]) for each in library.codecEnum2() if each.priority]
    return {
        "pjsip": version.full,
        "call_limit": native.call_limit(),
        "codecs": list(dict.fromkeys(codecs)),
        "native_siprec": native_siprec,
    }


def _library_config(settings: SipSettings) -> Any:
    config = pj.EpConfig()
    config.logConfig.level = config.logConfig.consoleLevel = config.logConfig.msgLogging = 0
    agent = config.uaConfig
    agent.threadCnt, agent.mainThreadOnly = 0, True
    agent.maxCalls = settings.max_calls
    agent.userAgent = "Ringtrue"
    agent.natTypeInSdp = 0
    media = config.medConfig
    media.hasIoqueue = True  # So that waiting for signalling does not wake for RTP.
    media.clockRate, media.audioFramePtime = BRIDGE_RATE, BRIDGE_FRAME_MS
    media.quality, media.ecTailLen = 1, 0  # The bridge carries only the silence that we send.
    media.maxMediaPorts = 4 * settings.max_calls + 16
    media.sndAutoCloseTime = -1
    media.noVad = True
    return config


def _listen(library: Any, settings: SipSettings) -> None:
    host, port = address = settings.address
    family = pj.PJSIP_TRANSPORT_IPV6 if address.ipv6 else 0
    transports = [(pj.PJSIP_TRANSPORT_UDP, port), (pj.PJSIP_TRANSPORT_TCP, port)]
    if settings.tls:
        transports.append((pj.PJSIP_TRANSPORT_TLS, settings.tls.port))
    for kind, port in transports:
        config = pj.TransportConfig()
        _bind(config, settings, port)
        if settings.tls and kind == pj.PJSIP_TRANSPORT_TLS:
            _secure(config.tlsConfig, settings.tls)
        try:
            library.transportCreate(kind + family, config)
        except pj.Error as error:
            key = "sip.tls" if kind == pj.PJSIP_TRANSPORT_TLS else "sip.listen"
            raise InputError(f"{key}: cannot listen on {Address(host, port)}: {error.reason}") from None


def _bind(transport: Any, settings: SipSettings, port: int) -> None:
    host = "" if ip_address(settings.address.host).is_unspecified else settings.address.host
    transport.boundAddress, transport.port = host, port
    transport.publicAddress = settings.public_address or ""


def _secure(config: Any, tls: TlsSettings) -> None:
    if (openssl := native.openssl()) and openssl[0] < OLDEST_OPENSSL:
        raise InputError(
            f"sip.tls: this pjsua2 was built with {openssl[1]}, which no longer gets security fixes: "
            "use [siprec], or build PJSIP against OpenSSL 3"
        )
    config.certFile, config.privKeyFile = str(tls.certificate), str(tls.key)
    config.method = pj.PJSIP_SSL_UNSPECIFIED_METHOD
    config.proto = pj.PJ_SSL_SOCK_PROTO_TLS1_2 | pj.PJ_SSL_SOCK_PROTO_TLS1_3
    if tls.client_ca:
        config.CaListFile = str(tls.client_ca)
        config.requireClientCert = config.verifyClient = True


def _account_config(settings: SipSettings, native_siprec: bool) -> Any:
    config = pj.AccountConfig()
    config.idUri = f"sip:ringtrue@{settings.address}"
    if native_siprec:
        config.callConfig.siprecUse = pj.PJSUA_SIP_SIPREC_OPTIONAL
    config.sipConfig.contactParams = ";+sip.srs"
    # PJSIP does not see the refreshes that the gate answers, so a session timer is left to the peer.
    config.callConfig.timerUse = pj.PJSUA_SIP_TIMER_INACTIVE
    media = config.mediaConfig
    first, last = settings.rtp_ports
    _bind(media.transportConfig, settings, first)
    media.transportConfig.portRange = last - first - 1
    media.srtpUse, media.srtpSecureSignaling = pj.PJMEDIA_SRTP_OPTIONAL, 0
    media.lockCodecEnabled = False
    media.ipv6Use = pj.PJSUA_IPV6_ENABLED_USE_IPV6_ONLY if settings.address.ipv6 else pj.PJSUA_IPV6_DISABLED
    return config

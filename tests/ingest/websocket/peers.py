"""What WebSocket peers send, and a way to play it to a session with no socket."""

import json
from base64 import b64encode

from websockets.frames import Frame, Opcode

from agent.ingest.duplex import Duplex
from agent.ingest.websocket.session import WebSocketSession
from agent.media.codecs.base import split
from agent.media.codecs.g711 import MU_LAW
from tests.rig import speech
from tests.rig.recorder import Recorder

SPEECH = speech(seconds=2)
HANDSHAKE = (
    b"GET /?call_id=a HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def framed(message):
    if isinstance(message, dict):
        return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)
    return Frame(Opcode.BINARY, message).serialize(mask=True)


def played(messages, query="", step_s=0.02, without_echo=False):
    """The legs of messages that come this far apart. A number among them is a pause, in seconds."""
    recorder, now = Recorder(), 0
    session = WebSocketSession(Duplex(recorder.open) if without_echo else recorder, "127.0.0.1")
    session.receive(HANDSHAKE.replace(b"call_id=a", query.encode()), now)
    for message in messages:
        now += message if isinstance(message, int) else step_s
        if not isinstance(message, int):
            session.receive(framed(message), now)
        session.output(now)
    session.close()
    assert all(len(leg.ends) == 1 for leg in recorder.legs)
    return recorder.legs


def media(data, size=160, track="inbound"):
    return [
        {
            "event": "media",
            "media": {
                "track": track,
                "chunk": str(n + 1),
                "timestamp": str(20 * n),
                "payload": b64encode(piece).decode(),
            },
        }
        for n, piece in enumerate(split(data, size) if isinstance(data, bytes) else data)
    ]


def start(encoding="audio/x-mulaw", rate=8000, **fields):
    form = {"encoding": encoding, "sampleRate": rate, "channels": 1}
    return {"event": "start", "start": {"callSid": "call-7", "mediaFormat": form, **fields}}


ULAW, LINEAR = MU_LAW.compress(SPEECH), SPEECH.tobytes()

"""baresip, as a desk phone or as the far end of a trunk."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager

import numpy as np
import soundfile

from tests.rig import program, wait_for

CONFIG = """
module_path /usr/lib/baresip/modules
net_interface 127.0.0.1
sip_listen 127.0.0.1:{port}
audio_source aufile,{folder}/says.wav
audio_player aubridge,nowhere
audio_alert aubridge,ring
jitter_buffer_delay 0-0
call_max_calls 8
module g711.so
module aufile.so
module aubridge.so
module sndfile.so
module_tmp account.so
module_app menu.so
module_app ctrl_tcp.so
snd_path {folder}
ctrl_tcp_listen 127.0.0.1:{control}
"""


class Softphone:
    PORTS = 3
    """SIP, SIP over TLS, and its control socket."""

    def __init__(self, folder, name, port):
        self.folder, self.name, self.port, self.control = folder, name, port, port + 2
        self._forgotten = 0

    def forget(self):
        """Leave earlier calls out of what it has received and heard."""
        self._forgotten += len(self.log)
        for file in self.folder.glob("dump-*.wav"):
            file.unlink()

    def command(self, command, params=""):
        text = json.dumps({"command": command, "params": params})
        with socket.create_connection(("127.0.0.1", self.control)) as peer:
            peer.sendall(f"{len(text)}:{text},".encode())
            answer = b""
            while b'"response"' not in answer:
                answer += peer.recv(4096) or b'"response"'

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")[self._forgotten :]

    def received(self):
        """Each SIP message from the PBX, without retransmissions."""
        messages = re.findall(rf"UDP \S+ -> 127\.0\.0\.1:{self.port}\n(.*?)\x1b\[;m", self.log, re.S)
        return list(dict.fromkeys(messages))

    def identities(self):
        """Whom the PBX has said that this phone is talking to."""
        return re.findall(r"^P-Asserted-Identity: (.*)$", "".join(self.received()), re.M)

    def heard(self):
        """All that it has decoded, as 16-bit samples."""
        files = sorted(self.folder.glob("*-dec.wav"))
        data = [file.read_bytes()[44:] for file in files]
        return np.concatenate([np.zeros(0, "<i2"), *(np.frombuffer(d, "<i2", len(d) // 2) for d in data)])


@contextmanager
def softphone(folder, name, port, pbx_port, says, answers=True):
    """`says` is 16-bit samples at 8 kHz. The phone hangs up when they run out."""
    baresip, phone = program("baresip"), Softphone(folder / name, name, port)
    phone.folder.mkdir()
    soundfile.write(phone.folder / "says.wav", says, 8000)
    (phone.folder / "config").write_text(CONFIG.format(**vars(phone)))
    mode = "auto" if answers else "manual"
    account = f'<sip:{name}@127.0.0.1>;regint=0;outbound="sip:127.0.0.1:{pbx_port}";answermode={mode}'
    (phone.folder / "accounts").write_text(f"{account};audio_codecs=PCMU\n")
    command = ["stdbuf", "-o0", baresip, "-4", "-s", "-f", phone.folder, "-p", phone.folder]
    with (
        (phone.folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            wait_for(lambda: "baresip is ready" in phone.log)
            yield phone
        finally:
            process.kill()

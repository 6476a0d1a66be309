"""A real Asterisk on loopback, set up with the recipes in the docs."""

import csv
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from agent.actions.conversation import Conversation
from tests.rig import wait_for

DOCS = Path(__file__).parents[2] / "docs"
MODULES = """
res_timing_timerfd res_sorcery_astdb res_sorcery_config res_sorcery_memory res_pjproject res_pjsip
res_pjsip_session res_pjsip_pubsub res_pjsip_sdp_rtp res_pjsip_caller_id res_pjsip_refer
res_pjsip_endpoint_identifier_ip res_rtp_asterisk chan_pjsip res_http_websocket res_websocket_client
chan_websocket res_audiosocket chan_audiosocket codec_ulaw codec_resample bridge_simple bridge_native_rtp
bridge_softmix pbx_config app_dial app_chanspy app_originate app_mf app_confbridge cdr_csv func_callerid
func_cdr func_channel func_module func_strings func_uuid
"""
FOLDERS = ("etc", "varlib", "db", "key", "spool", "run", "log", "cache")
ENDPOINT = """
[{name}]
type = aor
contact = sip:{name}@127.0.0.1:{port}
[{name}]
type = identify
endpoint = {name}
match = 127.0.0.1:{port}
[{name}]
type = endpoint
aors = {name}
allow = !all,ulaw
media_address = 127.0.0.1
bind_rtp_to_media_address = yes
{settings}
"""


def recipe(page, heading):
    """The `ini` blocks in one section of a page."""
    section = re.split(r"^#+ ", (DOCS / page).read_text().split(f"# {heading}\n")[1], flags=re.M)[0]
    return re.findall(r"```ini\n(.*?)```", section, re.S)


class RealAsterisk:
    password = "a long random password"

    def __init__(self, folder, sip, ami):
        self.program = shutil.which("asterisk") or shutil.which("asterisk", path="/usr/sbin")
        if not self.program:
            pytest.skip("needs Asterisk 22.8 or later on the PATH, which Debian 12 does not package")
        self.folder, self.sip, self.ami = folder, sip, ami

    def configure(self, tap, port, dialplan, trunk, phones, without=()):
        """`tap` is a heading of the Asterisk page, and `port` is where Ringtrue listens."""
        prefix = Path(self.program).parents[1]
        *client, extensions = (
            re.sub(r":909[23]", f":{port}", block) for block in recipe("pbx/asterisk.md", tap)
        )
        (contexts,) = recipe("pbx/asterisk.md", "Sending the trunk's calls through the recipe")
        phone_settings = "context = from-pstn\n" + recipe("actions.md", "On Asterisk")[0]
        trunk_settings = f"{contexts}\nsend_pai = yes\ntrust_id_inbound = yes\ndirect_media = no"
        endpoints = [
            ENDPOINT.format(name="trunk", port=trunk, settings=trunk_settings),
            *(
                ENDPOINT.format(name=name, port=phone, settings=f"{phone_settings}callerid = {name} <{name}>")
                for name, phone in phones.items()
            ),
        ]
        modules = [name for name in MODULES.split() if name not in without]
        files = {
            "asterisk": "[directories]\n"
            + "".join(f"ast{name}dir => {self.folder}\n" for name in FOLDERS)
            + f"astmoddir => {next(prefix.glob('lib*/**/asterisk/modules'))}\n"
            + f"astdatadir => {prefix}/share/asterisk\n",
            "modules": "[modules]\nautoload = no\n" + "".join(f"load = {name}.so\n" for name in modules),
            "logger": "[logfiles]\nmessages = notice,warning,error,verbose(3)",
            "cdr": "[general]\nunanswered = yes\n[csv]\nloguniqueid = yes\nloguserfield = yes",
            "confbridge": "[general]",
            "rtp": "[general]\nrtpstart = 10000\nrtpend = 19000\nicesupport = no",
            "manager": f"[general]\nenabled = yes\nbindaddr = 127.0.0.1\nport = {self.ami}\n"
            + f"[tester]\nsecret = tester\nread = none\nwrite = all\n{recipe('actions.md', 'Asterisk')[0]}",
            "pjsip": f"[udp]\ntype = transport\nbind = 127.0.0.1:{self.sip}\n" + "".join(endpoints),
            "websocket_client": "".join(client),
            "extensions": f"{extensions}\n[from-pstn]\n{dialplan}",
        }
        (self.folder / "cdr-csv").mkdir(parents=True)
        for name, text in files.items():
            (self.folder / f"{name}.conf").write_text(text + "\n")

    @contextmanager
    def running(self):
        command = [self.program, "-f", "-C", self.folder / "asterisk.conf"]
        with (
            (self.folder / "output").open("w") as output,
            subprocess.Popen(command, stdout=output, stderr=output) as process,
        ):
            try:
                wait_for(lambda: "Asterisk Ready" in self.log or process.poll() is not None)
                assert process.returncode is None, (self.folder / "output").read_text()
                yield self
            finally:
                process.kill()

    @property
    def log(self):
        return path.read_text(errors="replace") if (path := self.folder / "messages").exists() else ""

    def act(self, action, **headers):
        """The blocks of the answer, to a user who may do anything."""
        with socket.create_connection(("127.0.0.1", self.ami), 30) as peer, peer.makefile("rwb") as stream:
            ami = Conversation(stream)
            ami.say("Action: Login", "Username: tester", "Secret: tester", "Events: off")
            ami.block()
            ami.say(f"Action: {action}", *(f"{key}: {value}" for key, value in headers.items()))
            blocks = [ami.block()]
            while blocks[0].get("EventList") == "start" and blocks[-1].get("EventList") != "Complete":
                blocks.append(ami.block())
            return blocks

    def channels(self, prefix=""):
        listed = self.act("Status", AllVariables="yes")[1:-1]
        return [channel for channel in listed if channel["Channel"].startswith(prefix)]

    def cdrs(self):
        path = self.folder / "cdr-csv/Master.csv"
        return list(csv.reader(path.read_text().splitlines())) if path.exists() else []

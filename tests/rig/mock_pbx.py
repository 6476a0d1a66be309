"""Stand-ins for AMI and the event socket, over one table of channels.

Asterisk's answers are those of Asterisk 22. FreeSWITCH's are written from the source of its mod_commands.
"""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from itertools import takewhile


class MockPbx(socketserver.ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.channels, self.bridges, self.refuses = {}, [], set()
        self.shown, self.beeped, self.commands, self.connections = [], [], [], []

    def add(self, *ids, **variables):
        self.channels |= {id: dict(variables) for id in ids}

    def bridge(self, *ids):
        self.add(*set(ids) - set(self.channels))
        self.bridges = [bridge for bridge in self.bridges if not set(bridge) & set(ids)] + [ids]

    def peers(self, id):
        return [peer for bridge in self.bridges if id in bridge for peer in bridge if peer != id]

    def disconnect(self):
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def finish_request(self, request, client_address):
        self.connections.append(request)
        with request.makefile(encoding="utf-8") as stream, suppress(OSError):
            request.sendall(self.greeting.encode())
            while lines := [line.rstrip("\n") for line in takewhile(str.strip, stream)]:
                self.commands.append(lines)
                request.sendall(self.answer(lines).encode())

    @contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.01,)).start()
            try:
                yield self
            finally:
                self.shutdown()
                self.disconnect()


class MockAsterisk(MockPbx):
    greeting = "Asterisk Call Manager/11.0.0\r\n"
    BEEP = "PlayMF"

    def pair(self):
        self.add(*(halves := ("Local/100@desks-01;1", "Local/100@desks-01;2")))
        return halves

    def answer(self, lines):
        action = dict(line.split(": ", 1) for line in lines)
        blocks = [{"Event": "FullyBooted"}]
        blocks += [block | {"ActionID": action["ActionID"]} for block in self._blocks(action)]
        text = (
            "".join(f"{key.split('#')[0]}: {value}\r\n" for key, value in each.items()) for each in blocks
        )
        return "\r\n".join([*text, ""])

    def _blocks(self, action):
        kind, id = action["Action"], action.get("Channel")
        if kind in self.refuses or (kind == "Login" and action["Secret"] != "word"):
            message = "Authentication failed" if kind == "Login" else "Invalid/unknown command"
            return [{"Response": "Error", "Message": message}]
        if id and id not in self.channels:
            return [{"Response": "Error", "Message": "No such channel"}]
        if kind == "Status":
            items = [self._status(each, action["Variables"]) for each in ([id] if id else self.channels)]
            return [{"Response": "Success", "EventList": "start"}, *items, {"EventList": "Complete"}]
        if kind == "Setvar":
            variables = self.channels[id]
            variables[action["Variable"].replace(",i)", ")")] = action["Value"]
            if action["Variable"].startswith("CONNECTEDLINE") and not action["Variable"].endswith(",i)"):
                self.shown.append((id, variables["CONNECTEDLINE(name)"]))
        if kind == "PlayMF":
            self.beeped.append(id)
        return [{"Response": "Success"}]

    def _status(self, id, names):
        variables = self.channels[id] | {"BRIDGEPEER": ",".join(self.peers(id))}
        status = {"Event": "Status", "Channel": id, "Uniqueid": id, "Linkedid": variables.get("linked", id)}
        values = {f"Variable#{name}": f"{name}={variables.get(name, '(null)')}" for name in names.split(",")}
        return status | {"BridgeID": "b" * bool(self.peers(id))} | values


class MockFreeSwitch(MockPbx):
    greeting = "Content-Type: auth/request\n\n"
    BEEP = "uuid_displace"

    def pair(self):
        self.add("loop-a", other_loopback_leg_uuid="loop-b")
        self.add("loop-b", other_loopback_leg_uuid="loop-a")
        return "loop-a", "loop-b"

    def answer(self, lines):
        (line,) = lines
        if line.startswith("auth "):
            reply = "+OK accepted" if line == "auth word" else "-ERR invalid"
            return f"Content-Type: command/reply\nReply-Text: {reply}\n\n"
        body = self._api(*line.split(" ", 3)[1:])
        return f"Content-Type: api/response\nContent-Length: {len(body.encode())}\n\n{body}"

    def _api(self, command, id, arguments=""):
        if command in self.refuses:
            return f"-ERR {command} Command not found!\n"
        if command == "version":
            return "1.10.12\n"
        if command == "uuid_exists":
            return json.dumps(id in self.channels)
        if (variables := self.channels.get(id)) is None:
            return "-ERR Operation failed\n" if command == "uuid_display" else "-ERR No such channel!\n"
        if command == "uuid_dump":
            variables = variables | ({"bridge_to": peers[0]} if (peers := self.peers(id)) else {})
            return json.dumps({f"variable_{name}": value for name, value in variables.items()})
        if command == "uuid_setvar_multi":
            variables |= dict(each.split("=", 1) for each in arguments.split(";"))
        if command == "uuid_display":
            name, number = arguments.split("|")
            if variables.get("last_sent_callee_id_name") != name:
                self.shown.append((id, name))
            variables |= {"last_sent_callee_id_name": name, "last_sent_callee_id_number": number}
        if command == "uuid_displace":
            self.beeped.append(id)
        return "+OK Success\n"

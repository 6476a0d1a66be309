import re
import socket

import pytest

from agent.cli import main
from agent.demo.ports import free_port
from tests.rig.daemon import daemon


@pytest.fixture
def check(capsys, monkeypatch):
    monkeypatch.setattr("agent.daemon.capacity.MEASURE_S", 0)
    monkeypatch.setattr("agent.daemon.capacity.CALL_S", 5)
    monkeypatch.setattr("agent.cli.check.require_runtime", lambda: None)

    def checked(path):
        status = main(["check", "--config", str(path)])
        lines = [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
        return status, {(state, subject): text for state, subject, text in lines}

    return checked


def test_a_working_daemon_passes_while_it_runs_and_after(check, monkeypatch):
    pytest.importorskip("pjsua2")
    with daemon("sip", "siprec", "audiosocket") as running:
        monkeypatch.setenv("HOME", str(running.syslog.folder))
        status, results = check(running.config)
        assert (status, "daemon is running" in results["ok", "ports"]) == (0, True)
        assert running.syslog.first(event="check")
        running.process.terminate()
        running.process.wait()
        status, results = check(running.config)
    assert (status, results["ok", "audiosocket"]) == (0, str(running.addresses["audiosocket"]))
    assert float(re.search(r"([\d.]+) new legs", results["ok", "speed"])[1]) > 0
    assert re.match(r"at most \d+ concurrent legs heard in full", results["ok", "capacity"])
    assert "500 calls" in results["ok", "siprec"]
    assert "PJSIP 2." in results.get(("warning", "sip"), results.get(("ok", "sip")))


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_every_problem_is_listed_with_its_remedy(check, tmp_path, transport):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / "a.toml").write_text(
            f'[audiosocket]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"\n'
            f'[syslog]\nurl = "{transport}://127.0.0.1:{free_port()}"\n'
            '[models]\ntables = "absent.json"\n[events]\nspool = "a.toml"'
        )
        status, results = check(tmp_path / "a.toml")
    problems = {subject: text for (state, subject), text in results.items() if state == "problem"}
    assert (status, list(problems)) == (1, ["spool", "audiosocket", "syslog", "models"])
    assert "ss -l" in problems["audiosocket"] and "absent.json" in problems["models"]
    assert problems["syslog"].startswith(f"{transport}://127.0.0.1:")


def test_a_provider_that_is_missing_is_a_problem(check, tmp_path):
    if "TensorrtExecutionProvider" in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("needs a machine without TensorRT")
    (tmp_path / "a.toml").write_text(
        f'[audiosocket]\nlisten = "127.0.0.1:{free_port()}"\n[syslog]\nenabled = false\n'
        '[events]\nspool = "spool"\n[models]\nprovider = "tensorrt"'
    )
    assert "tensorrt" in check(tmp_path / "a.toml")[1]["problem", "models"]

import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent.cli import main
from agent.demo.ports import free_port
from agent.settings import ConsoleSettings, load_console_config
from tests.console.events import PASSWORD, leg
from tests.console.process import Client, configured, serving
from tests.offline.logs import written


@pytest.fixture
def run(tmp_path, capsys):
    """Gives the exit status, and all that was printed."""
    config = configured(tmp_path)

    def run(*words):
        return main(["console", "--config", str(config), *map(str, words)]), "".join(capsys.readouterr())

    return run


def test_reviewers_are_added_listed_and_removed(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(PASSWORD + "\r\n"))
    assert run("user", "add", "Zoë") == (0, "Zoë can now log in.\n")
    assert run("user", "list") == (0, "zoë\n")
    assert run("user", "remove", "Zoe\u0308")[0] == 0
    assert run("user", "remove", "zoë") == (1, "ringtrue: there is no user zoë\n")


def test_erase_deletes_only_with_yes(run, tmp_path):
    log = written(tmp_path / "log", leg(1))
    assert run("import", log) == (0, f"{log}: 2 events stored\n")
    assert "Legs with this number: 1 (+15145550123)" in run("erase", "514 555 0123")[1]
    assert run("import", log) == (0, f"{log}: 2 already there\n")
    assert run("erase", "514 555 0123", "--yes")[0] == 0
    assert "2 left out because their calls were erased" in run("import", log)[1]


def test_a_log_without_events_is_an_error(run, tmp_path):
    status, said = run("import", written(tmp_path / "log", []))
    assert (status, "found no calls" in said) == (1, True)


def test_a_backup_needs_a_database_to_copy(run, tmp_path):
    assert "there is no database" in run("backup", tmp_path / "copy")[1]
    run("user", "list")
    assert (run("backup", tmp_path / "copy")[0], (tmp_path / "copy").exists()) == (0, True)


def test_without_a_secret_in_the_settings_one_is_made_and_kept(run, tmp_path):
    (tmp_path / "console.toml").write_text('database = "console.sqlite3"')
    assert re.search('secret = "[0-9a-f]{64}"', run("webhook")[1])
    assert run("webhook") == run("webhook")


def test_the_example_settings_load_with_every_line_turned_on(tmp_path):
    example = (Path(__file__).parents[2] / "systemd/console.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"^# (\w+ =)", r"\1", example, flags=re.M))
    settings = load_console_config(tmp_path / "all.toml")
    assert (settings.listen, settings.link_voices) == (ConsoleSettings().listen, True)


def test_the_console_loads_no_model_runtime_and_scan_no_web_framework():
    def loaded(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert "onnxruntime" not in loaded("agent.cli.console, agent.console.server")
    assert not {"flask", "jinja2"} & loaded("agent.cli.scan, agent.cli.audit")


def test_the_demo_shows_alerts_from_the_pipeline_and_leaves_nothing_behind(tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    with serving("--demo", "--listen", f"127.0.0.1:{free_port()}") as process:
        client = Client(process.url)
        queue = client.log_in(
            *re.search(r"Log in as (\w+) with the password (\w+)", process.printed).groups()
        )
        first = client.get(re.search(r'href="(/calls/\d+)"', queue)[1])
        assert ("sounded like Finance director" in first, "This voice also called from" in first) == (
            True,
            True,
        )
    assert (process.returncode, list(tmp_path.rglob("*ringtrue*"))) == (0, [])

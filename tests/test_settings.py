import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.cli import main
from agent.detect.window import STEP_ENDS
from agent.errors import InputError
from agent.settings import Config, load_config, load_console_config
from agent.settings.analysis import MOST_STEPS
from agent.settings.files import SOURCES

WHOLE = """[sip]
listen = "127.0.0.1:5070"
[siprec]
listen = "127.0.0.1:5080"
[audiosocket]
listen = "127.0.0.1:9092"
[syslog]
url = "udp://127.0.0.1:5514"
"""
DOCS = Path(__file__).parents[1] / "docs"


def keys_of(settings_class, table=""):
    for name, hint in get_type_hints(settings_class).items():
        inner = (get_args(hint) or [hint])[0]
        yield from keys_of(inner, f"{table}.{name}".lstrip(".")) if is_dataclass(inner) else [(table, name)]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "ringtrue.toml"

    def written(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path)

    written.folder = path.parent
    return written


def test_a_source_is_on_when_its_table_is_present(load):
    config = load(WHOLE + "[websocket]")
    assert [name for name in SOURCES if getattr(config, name) is None] == ["mirror", "sound"]
    assert (config.sip.address, config.websocket.address) == (("127.0.0.1", 5070), ("127.0.0.1", 9093))


def test_a_file_saved_by_notepad_reads_the_same(load):
    assert load("\ufeff" + WHOLE.replace("\n", "\r\n")) == load(WHOLE)


def test_paths_are_relative_to_the_file(load):
    assert load('[models]\nbundle = "mine"').models.bundle == load.folder / "mine"


def test_a_path_may_begin_with_the_home_folder(load):
    assert load('[models]\nenrollments = "~/voices.json"').models.enrollments == Path.home() / "voices.json"


def test_letter_case_in_a_value_does_not_matter(load):
    text = """[siprec]
listen = "[::ffff:127.0.0.1]:5080"
allow = ["fd00::/8"]
[audiosocket]
listen = "localhost:9092"
[filter]
directions = ["caller"]
[models]
provider = "cpu"
[syslog]
url = "udp://localhost:514"
format = "cef"
facility = "local0"
framing = "newline"
[webhook]
url = "https://example.com"
secret = "0123456789012345"
events = ["commit"]
"""

    def meaning(config):
        listeners = config.siprec.address, config.siprec.allows("fd00::1"), config.audiosocket.address
        syslog = config.syslog.format, config.syslog.framing
        return listeners, config.filter, config.models, syslog, config.webhook.events

    assert meaning(load(re.sub('".*?"', lambda found: found[0].upper(), text))) == meaning(load(text))


def test_letter_case_does_not_matter_to_the_console_either(tmp_path):
    (path := tmp_path / "console.toml").write_text(
        'timezone = "europe/LONDON"\nrecording_url = "HTTPS://a/b"'
    )
    assert load_console_config(path).zone.key == "Europe/London"


def test_reading_a_configuration_imports_no_library(load):
    load(WHOLE)
    code = """import sys
before = set(sys.modules)
import pathlib, agent.settings
agent.settings.load_daemon_config(pathlib.Path(sys.argv[1]))
print(*{name.partition(".")[0] for name in set(sys.modules) - before if name[0] != "_"})"""
    loaded = subprocess.check_output([sys.executable, "-c", code, load.folder / "ringtrue.toml"], text=True)
    assert set(loaded.split()) - sys.stdlib_module_names - {"tomli"} == {"agent"}


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "check",
        "scan call.wav",
        "enroll list",
        "prompts list",
        "evaluate clips.tsv",
        "calibrate clips.tsv --out new.json",
        "console webhook",
    ],
)
def test_a_command_reads_the_sites_file_unless_it_is_given_another(command, tmp_path, monkeypatch, capsys):
    for name in ("ringtrue", "console", "other"):
        (tmp_path / f"{name}.toml").write_text(f"only_in_{name} = 1")
    (tmp_path / "call.wav").touch()
    (tmp_path / "clips.tsv").write_text("path\tlabel\ncall.wav\tspoof\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGTRUE_CONFIG_DIR", str(tmp_path))
    assert main(command.split()) == main([*command.split(), "--config", "other.toml"]) == 1
    site = "console" if command.startswith("console") else "ringtrue"
    assert re.findall(r"only_in_(\w+)", capsys.readouterr().err) == [site, "other"]


def test_a_site_file_that_cannot_be_read_is_not_passed_over(monkeypatch, capsys):
    def denied(path, *how, opened=Path.open, **more):
        if path.name == "ringtrue.toml":
            raise PermissionError
        return opened(path, *how, **more)

    monkeypatch.setattr(Path, "open", denied)  # A file's mode would not stop root.
    assert main(["scan", "call.wav"]) == 1
    assert "use sudo, or give --config /dev/null" in capsys.readouterr().err


def test_steps_may_be_as_many_as_the_first_window_has():
    assert len(STEP_ENDS) == MOST_STEPS


def test_a_password_without_its_quotes_is_not_repeated(load):
    with pytest.raises(InputError, match=r"asterisk\.password must be text in quotes$"):
        load("[asterisk]\npassword = 73914408")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[sip]\nlisen = "127.0.0.1:5070"', "'sip.lisen': did you mean sip.listen?"),
        ("[SIP]", "'SIP': did you mean sip?"),
        ("[sip.tls]\nzzz = 1", "'sip.tls.zzz': the keys here are certificate, key"),
        ('[stdout]\n#[events]\nnode = "gw1"', "'stdout.node': it belongs under [events]"),
        (f'[webhook]\nurl = "http://a"\nsecret = "{"s" * 16}"\nca = "a"', "must begin with https:// for ca"),
        ("[siprec]\nworkers = 2", "'siprec.workers': it belongs under [sip]"),
        ("[siprec]\nmax_calls = 2001", "siprec.max_calls must be from 1 to 2000"),
        ("[[sip]]", "sip must be one table"),
        ("[mirror]", "mirror.interface is required"),
        ("[sip]\nlisten = 5070", "sip.listen must be text in quotes, not 5070"),
        ('[sip]\nlisten = "127.0.0.1"', "sip.listen must be an IP address and a port"),
        ('[sip]\nlisten = "127.0.0.1:70000"', "sip.listen must be an IP address and a port"),
        ('[sip]\nlisten = "0.0.0.0:5070"', "sip.allow must list the peers"),
        ('[websocket]\nlisten = "[::]:9093"', "websocket.allow must list the peers"),
        ('[audiosocket]\nallow = ["pbx.example.com"]', "audiosocket.allow must hold IP addresses"),
        ('[audiosocket]\nallow = "192.0.2.1"', "audiosocket.allow must be a list"),
        ("[sip]\nworkers = true", "sip.workers must be a whole number"),
        ("[sip]\nrtp_ports = [9000, 8000]", "sip.rtp_ports must be [first, last]"),
        ('[sip.tls]\ncertificate = "no.pem"\nkey = "no.key"', "sip.tls.certificate: there is no file"),
        ('[syslog]\nurl = "127.0.0.1:514"', "syslog.url must be udp://"),
        ('[syslog]\nurl = "udp://host:port"', "syslog.url must be udp://"),
        ('[syslog]\nfacility = "local9"', "syslog.facility must be one of"),
        ("[filter]\nnumbers = [100]", "each of filter.numbers must be text in quotes"),
        ('[filter]\ndirections = ["inbound"]', "filter.directions must hold"),
        ("[pool]\nthreads = 0", "pool.threads must be"),
        ("[pool]\nthreads = 100000", "pool.threads must be"),
        ("[pool]\nmax_wait_s = nan", "pool.max_wait_s must be a number"),
        ("[decision]\ntheta = 90", "decision.theta must be"),
        ("[sip]\nlisten = 127.0.0.1:5070", "line 2"),
        (WHOLE.encode("utf-16"), "UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 1_000_001, "at most 1,000,000 bytes", id="large"),
    ],
)
def test_a_mistake_is_named(load, text, named):
    with pytest.raises(InputError, match=f"ringtrue.toml: .*{re.escape(named)}"):
        load(text)


@pytest.mark.parametrize(
    ("allow", "peer", "allowed"),
    [
        ("", "127.0.0.2", True),
        ("", "192.0.2.1", False),
        ('"192.0.2.7/24"', "192.0.2.1", True),
        ('"192.0.2.0/24"', "::ffff:192.0.2.1", True),
        ('"192.0.2.0/24"', "127.0.0.1", False),
        ('"192.0.2.0/24", "2001:db8::/32"', "2001:db8::1", True),
    ],
)
def test_only_listed_peers_are_allowed(load, allow, peer, allowed):
    assert load(f"[sip]\nallow = [{allow}]").sip.allows(peer) == allowed


VALUES = st.sampled_from(
    ["0", "-1", "1.5", "inf", "true", '""', '"\\u0000"', '"[::"', '"udp://["', "[]", "[1]", '[""]', "{}"]
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(list(keys_of(Config))), VALUES)
def test_any_value_gives_a_configuration_or_a_named_error(load, key, value):
    with suppress(InputError):
        assert isinstance(load(f"[{key[0]}]\n{key[1]} = {value}"), Config)


def test_every_key_is_documented():
    sections = dict(
        re.findall(r"^## `\[(.*?)\]`(.*?)(?=^## |\Z)", (DOCS / "configuration.md").read_text(), re.M | re.S)
    )
    assert [(table, key) for table, key in keys_of(Config) if f"`{key}`" not in sections.get(table, "")] == []


def test_the_examples_in_the_docs_load(load):
    for name in ("certificate.pem", "key.pem"):
        (load.folder / name).touch()
    pages = DOCS.rglob("*.md")
    examples = [text for page in pages for text in re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)]
    assert [load(text) for text in examples]

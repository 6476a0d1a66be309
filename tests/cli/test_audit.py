import subprocess
import sys

from agent.cli import main
from tests.offline.logs import leg_end, written
from tests.rig import CLIPS


def test_it_counts_the_legs_that_scan_pipes_to_it(capsys):
    assert main(["scan", "--json", str(CLIPS / "genuine.wav"), str(CLIPS / "synthetic.wav")]) == 0
    command = [sys.executable, "-c", "from agent.cli import main; main()", "audit", "-"]
    done = subprocess.run(command, input=capsys.readouterr().out, capture_output=True, text=True)
    assert done.stdout.splitlines()[2].split()[:3] == ["all", "legs", "2"]
    assert not done.stderr


def test_a_peers_text_stays_text_in_the_table_and_the_page(tmp_path, capsys):
    log = written(tmp_path / "log", [leg_end(1, codec="<script>\x1b[2J\n\ud800")])
    assert main(["audit", str(log), "--html", str(tmp_path / "audit.html")]) == 0
    assert r"<script>\x1b[2J\n\ud800" in capsys.readouterr().out
    assert r"<td>&lt;script&gt;\x1b[2J\n\ud800</td>" in (tmp_path / "audit.html").read_text()


def test_what_was_not_counted_is_told_in_both_forms(tmp_path, capsys):
    log, other = written(tmp_path / "log", [leg_end(1)]), written(tmp_path / "other", [])
    log.write_text(log.read_text() + '{"event":"leg_end","ti')
    assert main(["audit", str(log), str(other), "--html", str(tmp_path / "audit.html")]) == 0
    for told in (capsys.readouterr().err, (tmp_path / "audit.html").read_text()):
        assert "cut short or altered: 1, the first on line 2" in told
        assert "no legs in it" in told


def test_no_legs_at_all_is_an_error(tmp_path, capsys):
    assert main(["audit", str(written(tmp_path / "log", []))]) == 1
    assert "found no `leg_end` event" in capsys.readouterr().err


def test_the_page_never_replaces_a_log(tmp_path):
    logs = [written(tmp_path / name, [leg_end(name)]) for name in ("syslog", "syslog.1")]
    before = logs[0].read_text()
    assert main(["audit", "--html", *map(str, logs)]) == 1
    assert logs[0].read_text() == before

import os
import subprocess

import pytest

from agent.daemon import preflight
from agent.errors import InputError
from tests.rig.daemon import RINGTRUE


@pytest.fixture
def aborting(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os, resource\nresource.setrlimit(4, (0, 0))\nos.abort()")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")


def test_an_abort_with_cores_offline_names_them_and_the_remedy(aborting, tmp_path, monkeypatch):
    monkeypatch.setattr(preflight, "OFFLINE", tmp_path / "offline")
    preflight.OFFLINE.write_text("4-7\n")
    with pytest.raises(InputError, match=r"SIGABRT.*cores 4-7.*nvpmodel"):
        preflight.require_runtime()


def test_check_outlives_a_runtime_that_aborts_on_import(aborting):
    result = subprocess.run([RINGTRUE, "check"], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n"), "dies of SIGABRT" in result.stderr) == (1, 1, True)

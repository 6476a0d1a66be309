import pytest

from tests.install.gateway import Gateway

CONFIG = "/etc/ringtrue/ringtrue.toml"
UNITS = "/etc/systemd/system"


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path)


def succeeded(result):
    assert result.returncode == 0, result.stderr


def test_an_upgrade_keeps_the_gpu_build_and_the_configuration_and_can_be_rolled_back(gateway):
    succeeded(gateway.install(1, "--onnxruntime", gateway.runtime("onnxruntime_gpu", "gpu")))
    assert gateway.says(f"ringtrue; stat -c '%a %G' {CONFIG}") == "1 gpu\n640 ringtrue"
    assert "no previous release" in gateway.installer("--rollback").stderr

    # As version 0.1.0 left it: with a unit of its own, and no copy of that.
    gateway.run(f"rm -r /opt/ringtrue/current/systemd; echo '# old' >>{UNITS}/ringtrue.service")
    gateway.run(f"echo '[mirror]' >>{CONFIG}")
    succeeded(gateway.install(2, "--console"))
    state = f"ringtrue; cd {UNITS}; ls -d ringtrue*.service ringtrue*/*; grep -c '# old' ringtrue.service"
    upgraded = "2 gpu ringtrue-console.service ringtrue.service ringtrue.service.d/ringtrue-mirror.conf 0"
    assert gateway.says(state).split() == upgraded.split()
    assert "restart ringtrue ringtrue-console" in (gateway.folder / "systemctl.log").read_text()

    succeeded(gateway.installer("--rollback"))
    assert gateway.says(state).split() == ["1", "gpu", *upgraded.split()[3:5], "1"]
    succeeded(gateway.installer("--rollback"))
    assert gateway.says(state).split() == upgraded.split()

    gateway.run(f"echo '# needs 1+' >>{CONFIG}")
    assert "nothing was changed" in gateway.installer("--rollback").stderr
    assert gateway.says("ringtrue") == "2 gpu"

    succeeded(gateway.installer("--uninstall"))
    left = gateway.says(f"ls -d /opt/ringtrue {UNITS}/ringtrue*.service {CONFIG} /var/lib/ringtrue*")
    assert left.split() == [CONFIG, "/var/lib/ringtrue", "/var/lib/ringtrue-console"]


def test_a_release_that_aborts_or_does_not_start_leaves_the_earlier_one_running(gateway):
    succeeded(gateway.install(1))
    aborting = gateway.runtime("onnxruntime_gpu", "gpu", "import os; os.abort()")
    result = gateway.install(2, "--onnxruntime", aborting)
    assert (result.returncode, "ONNX Runtime dies of SIGABRT" in result.stderr) == (1, True)
    assert gateway.says("ringtrue; ls -d /opt/ringtrue/release-* | wc -l") == "1 cpu\n1"

    result = gateway.install(3, starts=False)
    assert (result.returncode, "is running again" in result.stderr) == (1, True)
    assert gateway.says("ringtrue") == "1 cpu"

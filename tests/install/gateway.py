"""A machine to install on: this one, in namespaces whose changes all land in a temporary folder.

pip, the accounts and the files are real. The wheels are tiny stand-ins, and so is systemctl.
"""

import os
import subprocess
import zipfile
from pathlib import Path

import pip
import pytest

from tests.rig import namespaces, program

ROOT = Path(__file__).parents[2]
ENTER = """
for folder in /etc /opt /usr/local /var/lib; do
    mkdir -p "upper$folder" "work$folder"
    layers=lowerdir=$folder,upperdir=$PWD/upper$folder,workdir=$PWD/work$folder
    mount -t overlay -o "$layers" overlay $folder || exit 77
done
mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/system || exit 77
if [ ! -e used ]; then # Whatever this machine has installed is hidden.
    touch used
    rm -rf {/etc,/opt,/var/lib,/etc/systemd/system,/usr/local/bin}/ringtrue*
fi
"""
SYSTEMCTL = """#!/bin/sh
echo "$*" >>"$(dirname "$0")/../systemctl.log"
[ "$1" != restart ] || /opt/ringtrue/current/bin/ringtrue >/dev/null
"""
PYTHON = """#!/bin/sh
# A new environment borrows pip, since installing one takes seconds.
[ "$2" = venv ] || exec /usr/bin/python3 "$@"
/usr/bin/python3 -m venv --without-pip "$3"
printf '#!/bin/sh\\nexec %s %s "$@"\\n' "$3/bin/python" "{runner}" >"$3/bin/pip"
chmod +x "$3/bin/pip"
"""
RIGHTS = """
import sys
text = open(sys.argv[1]).read()
if "needs {version}+" in text:
    sys.exit("ringtrue: unknown key")
print("mirror" * ("\\n[mirror]" in text))
"""
RUNTIME = """
import types
BUILD = "{build}"
datasets = types.SimpleNamespace(get_example=str)
def InferenceSession(*_, **__):
    {session}
"""


def wheel(folder, name, version, files, metadata="", scripts=""):
    about = f"{name}-{version}.dist-info"
    files = files | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    files[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for each, text in files.items():
            archive.writestr(each, text)
    return path


class Gateway:
    def __init__(self, folder):
        if os.geteuid():
            pytest.skip("needs root")
        program("/usr/bin/python3"), program("systemd-sysusers"), program("runuser")
        self.folder, self._enter = folder, namespaces()
        (folder / "bin").mkdir()
        runner = Path(pip.__file__).with_name("__pip-runner__.py")
        for name, text in {"systemctl": SYSTEMCTL, "quick-python": PYTHON.format(runner=runner)}.items():
            (folder / "bin" / name).write_text(text)
            (folder / "bin" / name).chmod(0o755)

    def run(self, command):
        environment = {"PATH": f"{self.folder}/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        environment |= {"PYTHON": "quick-python", "HOME": str(self.folder), "PIP_CONFIG_FILE": os.devnull}
        result = subprocess.run(
            [*self._enter, "bash", "-c", ENTER + command],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        if result.returncode == 77:
            pytest.skip("needs overlay mounts")
        return result

    def says(self, command):
        return self.run(command).stdout.strip()

    def runtime(self, name, build, session="pass"):
        files = {"onnxruntime/__init__.py": RUNTIME.format(build=build, session=session)}
        return wheel(self.folder, name, "1.0", files)

    def install(self, version, *options, starts=True):
        """From wheels of a Ringtrue that prints its version and that of its ONNX Runtime."""
        (wheels := self.folder / f"wheels-{version}").mkdir()
        self.runtime("onnxruntime", "cpu").rename(wheels / "onnxruntime-1.0-py3-none-any.whl")
        wheel(wheels, "pjsua2_python", "1.0", {"pjsua2.py": ""})
        main = f"print({version}, onnxruntime.BUILD)" if starts else "return 1"
        files = {path: (ROOT / path).read_text() for path in ("agent/errors.py", "agent/daemon/preflight.py")}
        files["agent/cli.py"] = f"import onnxruntime\ndef main():\n    {main}"
        files["agent/daemon/rights.py"] = RIGHTS.format(version=version)
        needs = (
            'Requires-Dist: onnxruntime\nProvides-Extra: sip\nRequires-Dist: pjsua2-python; extra == "sip"\n'
        )
        wheel(wheels, "ringtrue", version, files, needs, "ringtrue = agent.cli:main")
        return self.installer("--wheels", wheels, *options)

    def installer(self, *options):
        return self.run(subprocess.list2cmdline([ROOT / "scripts/install", *options]))

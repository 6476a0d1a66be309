"""Tries ONNX Runtime in a process of its own, because some builds abort the one that imports them.

Nothing here may import it. The installer runs this module too.
"""

import signal
import subprocess
import sys
from pathlib import Path

from agent.errors import InputError

OFFLINE = Path("/sys/devices/system/cpu/offline")
PROBE = """
from onnxruntime import InferenceSession, datasets
InferenceSession(datasets.get_example("mul_1.onnx"), providers=["CPUExecutionProvider"])
"""
OFFLINE_ADVICE = (
    "Its ARM builds from version 1.21 on can do so while CPU cores are offline, as cores {cores} are here. "
    "Choose a power mode that keeps every core online (on a Jetson, with `sudo nvpmodel -m`), "
    "or give `scripts/install --onnxruntime` a wheel of version 1.20. See docs/install.md"
)


def offline_cores() -> str:
    """As the kernel lists them, such as `4-7`."""
    return OFFLINE.read_text().strip() if OFFLINE.exists() else ""


def require_runtime() -> None:
    result = subprocess.run([sys.executable, "-c", PROBE], cwd="/", capture_output=True, text=True)
    if result.returncode > 0:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise InputError(f"ONNX Runtime cannot be loaded: {last_line}")
    if result.returncode < 0:
        cores = offline_cores()
        advice = OFFLINE_ADVICE.format(cores=cores) if cores else "Install a build that suits this processor"
        raise InputError(
            f"ONNX Runtime dies of {signal.Signals(-result.returncode).name} as it starts. {advice}"
        )


if __name__ == "__main__":
    try:
        require_runtime()
    except InputError as error:
        sys.exit(f"ringtrue: {error}")

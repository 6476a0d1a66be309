"""Other people's checkpoints: where they are published, and their checksums."""

import hashlib
import io
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from agent.errors import InputError

GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Checkpoint:
    file: str
    url: str
    sha256: str


CHECKPOINTS = {
    "aasist-asvspoof2019": Checkpoint(
        "aasist-asvspoof2019.pth",
        f"{GITHUB}/clovaai/aasist/a04c9863f63d44471dde8a6abcb3b082b07cd1d1/models/weights/AASIST.pth",
        "51d2d9cf0738172f61e2a384ec50a54a55363240f67c971ed55a92435bc1a1c0",
    ),
    "aasist-asvspoof5": Checkpoint(
        "aasist-asvspoof5.pth",
        f"{GITHUB}/asvspoof-challenge/asvspoof5/fe23d3053a0889b305d98c9e4cadf418c213d972"
        "/Baseline-AASIST/models/weights/AASIST/best.pth",
        "8f10fe1d1ce3ac62c19f00b86dfaf79f86f464301d23e08726b16b02edbb601c",
    ),
    "rawnet2-asvspoof2021": Checkpoint(
        "pre_trained_DF_RawNet2.pth",
        "https://www.asvspoof.org/asvspoof2021/pre_trained_DF_RawNet2.zip",
        "52d8ad5f524a0f600c7c876d7a157a8f06c44a03504d0b2795c852f5e42c9127",
    ),
    "ecapa-speechbrain": Checkpoint(
        "embedding_model.ckpt",
        "https://huggingface.co/speechbrain/spkrec-ecapa-voxceleb/resolve/0f99f2d0ebe89ac095bcc5903c4dd8f72b367286"
        "/embedding_model.ckpt",
        "0575cb64845e6b9a10db9bcb74d5ac32b326b8dc90352671d345e2ee3d0126a2",
    ),
}


def download(checkpoint: Checkpoint) -> bytes:
    try:
        with urllib.request.urlopen(checkpoint.url, timeout=60) as response:
            content: bytes = response.read()
    except OSError as error:
        raise InputError(f"cannot download {checkpoint.url} ({error}): give --checkpoints FOLDER") from error
    if checkpoint.url.endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        content = archive.read(max(archive.infolist(), key=lambda member: member.file_size))
    return content


def load(name: str, folder: Path | None) -> dict[str, Tensor]:
    """A checkpoint's weights, from the folder or else from its publisher."""
    checkpoint = CHECKPOINTS[name]
    content = (folder / checkpoint.file).read_bytes() if folder else download(checkpoint)
    if (found := hashlib.sha256(content).hexdigest()) != checkpoint.sha256:
        raise InputError(f"{checkpoint.file} has sha256 {found}, not the published {checkpoint.sha256}")
    weights: dict[str, Tensor] = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    return weights

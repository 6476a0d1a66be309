"""Writes the pretrained weights that the detectors start from, in the project's own layout."""

import argparse
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from scripts.export import upstream
from scripts.networks.aasist import Aasist
from scripts.networks.wav2vec2 import PUBLISHED, Wav2Vec2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--checkpoints", type=Path, help="a folder with aasist-asvspoof5.pth, else it is downloaded"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    aasist, wav2vec2 = Aasist(tamed=True), Wav2Vec2()
    aasist.load_published(upstream.load("aasist-asvspoof5", args.checkpoints))
    for (
        part
    ) in aasist.out_layer.parameters():  # Its log-odds reach ±30, which would make the first steps wild.
        part.data /= 5
    wav2vec2.load_published(load_file(hf_hub_download(PUBLISHED, "model.safetensors")))
    torch.save(aasist.state_dict(), args.out / "aasist.pt")
    torch.save(wav2vec2.half().state_dict(), args.out / "wav2vec2.pt")


if __name__ == "__main__":
    main()

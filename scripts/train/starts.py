"""Writes the pretrained weights that the detectors start from, in the project's own layout."""

import argparse
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from scripts.export import upstream
from scripts.networks.aasist import Aasist
from scripts.networks.resnet import PUBLISHED, ResNet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--checkpoints", type=Path, help="a folder with aasist-asvspoof5.pth, else it is downloaded"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    aasist, resnet = Aasist(tamed=True), ResNet()
    aasist.load_published(upstream.load("aasist-asvspoof5", args.checkpoints))
    # Its log-odds reach ±30, which would make the first steps wild.
    for part in aasist.out_layer.parameters():
        part.data /= 5
    resnet.load_published(load_file(hf_hub_download(PUBLISHED, "model.safetensors")))
    torch.save(aasist.state_dict(), args.out / "aasist.pt")
    torch.save(resnet.state_dict(), args.out / "resnet.pt")


if __name__ == "__main__":
    main()

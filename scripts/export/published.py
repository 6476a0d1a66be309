"""Converts published checkpoints into two bundles: OUT/int8, and OUT/fp32 as their papers run them.

python -m scripts.export.published OUT aasist-asvspoof5 [rawnet2-asvspoof2021] [ecapa-speechbrain]
"""

import argparse
import logging
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from agent.errors import InputError
from scripts.export import graphs, quantize, upstream
from scripts.export.writer import BundleWriter
from scripts.networks.aasist import WINDOW, Aasist
from scripts.networks.ecapa import Ecapa
from scripts.networks.rawnet2 import PublishedRawNet2


def export(out: Path, checkpoints: Mapping[str, Mapping[str, Tensor]]) -> None:
    fp32, int8 = BundleWriter(out / "fp32"), BundleWriter(out / "int8")
    for name, weights in checkpoints.items():
        if name.startswith("ecapa"):
            fp32.speaker(graph := graphs.speaker(Ecapa.published(weights)))
            int8.speaker(quantize.adaptive(graph))
            continue
        model = Aasist() if name.startswith("aasist") else PublishedRawNet2()
        model.load_published(weights)
        fp32.whole_window(name, graph := graphs.whole_window(model, WINDOW), WINDOW)
        if isinstance(model, Aasist):
            int8.streaming(name, model, quantize.adaptive(graphs.encoder(model)))
        else:
            int8.whole_window(name, quantize.adaptive(graph), WINDOW)
    fp32.finish()
    int8.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", choices=upstream.CHECKPOINTS)
    parser.add_argument("--checkpoints", type=Path, help="a folder that holds them; else they are downloaded")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    try:
        export(args.out, {name: upstream.load(name, args.checkpoints) for name in args.names})
    except (InputError, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()

"""python -m scripts.train.corpus OUT [STAGE ...]"""

import argparse
import logging
from pathlib import Path
from subprocess import CalledProcessError

from agent.errors import InputError, explained

from .clones import Clones
from .debian import Packages
from .stages import STAGES, Site
from .store import Corpus


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.train.corpus", description="Build the corpus, or carry on with a partial one."
    )
    parser.add_argument("out", type=Path, help="the corpus folder")
    parser.add_argument("stages", nargs="*", metavar="stage", help=f"default, all: {', '.join(STAGES)}")
    parser.add_argument("--clones", type=Path, help="folder of OWNER+NAME git clones (default: OUT/clones)")
    parser.add_argument(
        "--packages", type=Path, help="folder of unpacked Debian packages (default: OUT/debs)"
    )
    parser.add_argument("--no-clone", action="store_true", help="skip repositories that are not in --clones")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"no stage is named {unknown[0]}; there are {', '.join(STAGES)}")

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    site = Site(
        Corpus(options.out),
        Clones(options.clones or options.out / "clones", offline=options.no_clone),
        Packages(options.packages or options.out / "debs"),
    )
    for name in options.stages or STAGES:
        logging.info("stage %s", name)
        try:
            STAGES[name](site)
        except (InputError, OSError, CalledProcessError) as error:
            parser.exit(1, f"stage {name}: {explained(error)}\n")


if __name__ == "__main__":
    main()

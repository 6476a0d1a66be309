"""The files that users keep. Manifests, tables and the like are versioned JSON."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agent.errors import InputError, explained

PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A wheel carries the default models and tables inside the package, a checkout beside it."""
    return PACKAGE / folder if (PACKAGE / folder).is_dir() else PACKAGE.parent / folder


def state(name: str) -> Path:
    """Where a file is kept that the configuration gives no place."""
    return Path.home() / ".local/state/ringtrue" / name


@contextmanager
def reading(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield a file's fields, in this format or an earlier one.

    A field that the block finds missing or wrong becomes an `InputError`.
    """
    try:
        fields = json.loads(path.read_bytes())
        if (found := fields.pop("format")) not in range(1, version + 1):
            raise InputError(f"{path} has {kind} format {found}, and this Ringtrue reads format {version}")
        yield fields
    except OSError as error:
        raise InputError(f"cannot read {explained(error)}") from error
    except KeyError as error:
        raise InputError(f"{path} is not a valid {kind} file: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(f"{path} is not a valid {kind} file: {error}") from error


def check_writable(path: Path, *suffixes: str) -> None:
    """For use before long work. Given `suffixes`, a file of another kind is not to be replaced."""
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file in it")
    if suffixes and path.is_file() and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} will not be replaced, since its name does not end in {suffixes[0]}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path}: Permission denied")


def write(path: Path, version: int, fields: Mapping[str, Any], mode: int = 0o644) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    text = json.dumps({"format": version, **fields}, indent=1, allow_nan=False) + "\n"
    # With one fixed name, the next write removes what a crash left: no removed voiceprint lingers.
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fchmod(file.fileno(), mode)
        if os.geteuid() == 0:  # The service's user must be able to read what `sudo` writes for it.
            owned = (path if path.exists() else path.parent).stat()
            os.fchown(file.fileno(), owned.st_uid, owned.st_gid)
        os.fsync(file.fileno())
    draft.replace(path)

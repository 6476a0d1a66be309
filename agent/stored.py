"""The versioned JSON files that users keep: manifests, tables and the like."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agent.errors import InputError

PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A wheel carries the default models and tables inside the package, a checkout beside it."""
    return PACKAGE / folder if (PACKAGE / folder).is_dir() else PACKAGE.parent / folder


@contextmanager
def reading(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield a file's fields. A field that the block finds missing or wrong becomes an `InputError`."""
    try:
        fields = json.loads(path.read_bytes())
        if (found := fields.pop("format")) != version:
            raise InputError(f"{path} has {kind} format {found}, and this Ringtrue reads format {version}")
        yield fields
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    except KeyError as error:
        raise InputError(f"{path} is not a valid {kind} file: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(f"{path} is not a valid {kind} file: {error}") from error


def write(path: Path, version: int, fields: Mapping[str, Any], mode: int = 0o644) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    text = json.dumps({"format": version, **fields}, indent=1, allow_nan=False) + "\n"
    # With one fixed name, the next write overwrites what a crash left: no removed voiceprint lingers.
    draft = path.with_name(f".{path.name}.draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fchmod(file.fileno(), mode)
        if os.geteuid() == 0 and path.exists():  # The service's user must still be able to read it.
            os.fchown(file.fileno(), path.stat().st_uid, path.stat().st_gid)
        os.fsync(file.fileno())
    draft.replace(path)

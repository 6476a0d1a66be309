"""Errors that are shown to users as a plain line."""


class InputError(Exception):
    """A file, setting or message cannot be used. The text names the cause."""


def explained(error: Exception) -> str:
    """A file's error as other commands word it, without Python's number."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)

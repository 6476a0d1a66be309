"""The one exception that is shown to users as a plain line."""


class InputError(Exception):
    """A file, setting or message cannot be used. The text names the cause."""

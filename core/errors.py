"""The errors that the method raises."""


class MediaError(Exception):
    """A source or file cannot be used. The message is one line that names the cause."""


class FormatError(Exception):
    """Stored signatures are damaged, or were written in a format that this release cannot read."""

"""The error that a user can put right."""


class UserError(Exception):
    """Bad input or an unusable server. The message is one line that names the cause."""

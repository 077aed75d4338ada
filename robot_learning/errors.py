"""The errors that a user is meant to read."""


class InputError(ValueError):
    """A file or argument is wrong. The message names it and the remedy; exit status 2."""


class RunError(RuntimeError):
    """The input was fine but the job failed; exit status 1."""

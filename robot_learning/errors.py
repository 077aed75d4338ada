"""The errors that a user is meant to read."""

import sys
from collections.abc import Callable


class InputError(ValueError):
    """A file or argument is wrong. The message names it and the remedy; exit status 2."""


class RunError(RuntimeError):
    """The input was fine but the job failed; exit status 1."""


def exit_status(job: Callable[[], int | None]) -> int:
    """Run a process's job. An error meant for the user becomes one message and an exit status."""
    try:
        return job() or 0
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1

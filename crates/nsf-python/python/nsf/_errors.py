"""The package's exceptions and its warning."""

import warnings
from collections.abc import Iterable


class NsfError(Exception):
    """The base of this package's exceptions."""


class UsageError(NsfError, ValueError):
    """An argument or a setting cannot be used."""


class DataError(NsfError, ValueError):
    """A table or a model's file has a fault."""


class TrainingError(NsfError, RuntimeError):
    """Training diverged, or a computation failed."""


class NsfWarning(UserWarning):
    """A result rests on something that should be checked, such as an outlier."""


def emit_warnings(messages: Iterable[str], stack_level: int = 2) -> None:
    """Issues an `NsfWarning` for each message. `stack_level` is counted from the caller, as in `warnings.warn`."""
    for message in messages:
        warnings.warn(message, NsfWarning, stacklevel=stack_level + 1)

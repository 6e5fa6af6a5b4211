"""Arguments that all operations share: the device, the thread count, counts, seeds and settings."""

import json
import operator
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from nsf import _core
from nsf._errors import UsageError

FilePath: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.integer[Any] | np.random.Generator | None

_MAX_COUNT = 2**40


def _initialize_extension() -> None:
    """Only the environment sizes candle's thread pool, so the variable is set while the extension starts its copy."""
    name = "CANDLE_NUM_THREADS"
    previous = os.environ.get(name)
    os.environ[name] = "1"
    _core.initialize()
    if previous is None:
        del os.environ[name]
    else:
        os.environ[name] = previous


_initialize_extension()


def convert_integer(name: str, value: SupportsIndex, minimum: int = 1, maximum: int = _MAX_COUNT) -> int:
    """Returns the parameter `name` as an integer from `minimum` to `maximum`."""
    try:
        integer = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` is {value!r}, but must be an integer") from None
    if not minimum <= integer <= maximum:
        limit = f"at least {minimum}" if integer < minimum else f"at most {maximum}"
        raise UsageError(f"`{name}` is {integer}, but must be {limit}")
    return integer


def convert_optional_count(name: str, value: SupportsIndex | None) -> int | None:
    """Returns the parameter `name` as a positive integer, if it is given."""
    return None if value is None else convert_integer(name, value)


def convert_seed(seed: Seed) -> int:
    """Returns 64 bits: `seed` itself, the next ones of a generator, or for None the operating system's."""
    if seed is None:
        return secrets.randbits(64)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**64, dtype=np.uint64))
    return convert_integer("seed", seed, 0, 2**64 - 1)


def serialize_settings(settings: Mapping[str, Any]) -> str:
    """Returns `settings` as JSON. NumPy's scalars and arrays become numbers and lists."""

    def convert_value(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise TypeError(f"a setting is {value!r}, but must be a number, a string, a list or a dict")

    try:
        return json.dumps(settings, default=convert_value, allow_nan=False)
    except ValueError:
        raise UsageError(f"the settings {settings} have a number that is not finite") from None


@dataclass(frozen=True)
class Runtime:
    """Where work runs."""

    device: str = "cpu"
    threads: int | None = None

    def create_execution(self) -> _core.Execution:
        """Returns the extension's form of it."""
        return _core.Execution(self.device, convert_optional_count("threads", self.threads))

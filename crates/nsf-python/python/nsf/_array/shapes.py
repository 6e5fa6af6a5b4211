"""Checks the shapes and types of array arguments, and flattens their batch axes for the extension."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsf._errors import UsageError
from nsf._runtime import convert_integer

Array: TypeAlias = NDArray[np.float64]
Shape: TypeAlias = tuple[int, ...]

_FLOAT64 = np.dtype(np.float64)
_MAX_ROWS = 2**28


def convert_array(name: str, value: ArrayLike) -> Array:
    """Returns the parameter `name` as a contiguous float64 array. A masked cell becomes NaN."""
    if type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.carray:
        return value
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise UsageError(f"`{name}` is no rectangular array: {error}") from None
    if array.dtype.kind not in "fiub":
        remedy = "; convert times to numbers in one unit" if array.dtype.kind in "Mm" else ""
        raise TypeError(f"`{name}` has the dtype {array.dtype}, but must hold real numbers{remedy}")
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    return np.require(array, np.float64, ["C", "A", "E"])


def convert_times(name: str, value: ArrayLike) -> Array:
    """Returns the parameter `name` as an array of times with one axis."""
    times = convert_array(name, value)
    if times.ndim != 1:
        raise UsageError(f"`{name}` has shape {times.shape}, but must be (time_count,)")
    return times


def convert_number(name: str, value: ArrayLike) -> float:
    """Returns the parameter `name` as one number."""
    array = convert_array(name, value)
    if array.size != 1:
        raise UsageError(f"`{name}` has shape {array.shape}, but must be one number")
    return array.item()


class Batch:
    """The arguments of one call, which share their leading axes. An argument with a single row serves all rows.

    Attributes:
        x: The states.
        t: Their times, if they are given.
        shape: The leading axes of the result.
        row_count: The rows of the result.
    """

    __slots__ = ("_dim", "_sample_count", "row_count", "shape", "t", "x")

    def __init__(self, dim: int, x: ArrayLike, t: ArrayLike | None) -> None:
        self._dim = dim
        self._sample_count = 1
        self.shape: Shape = ()
        self.row_count = 1
        self.x = self.add_states("x", x)
        self.t = None if t is None else self.add_numbers("t", t)

    def add_states(self, name: str, value: ArrayLike) -> Array:
        """Returns the parameter `name`, of shape (..., dim)."""
        states = convert_array(name, value)
        shape = states.shape or (1,)
        if shape[-1] != self._dim:
            remedy = f"; for one state in each row, pass {name}[:, None]" if self._dim == states.ndim == 1 else ""
            raise UsageError(f"`{name}` has shape {states.shape}, but must be (..., {self._dim}){remedy}")
        self._merge_shape(name, shape[:-1])
        return states

    def add_numbers(self, name: str, value: ArrayLike) -> Array:
        """Returns the parameter `name`, which has one number for each row, perhaps in a last axis of length 1."""
        numbers = convert_array(name, value)
        shape = numbers.shape
        if shape != self.shape:
            is_column = len(shape) > max(len(self.shape), 1) and shape[-1] == 1
            self._merge_shape(name, shape[:-1] if is_column else shape)
        return numbers

    def add_sample_axis(self, samples: int | None) -> None:
        """Puts an axis of `samples` before the others, if it is given. Other arrays must then pass `repeat_rows`."""
        if samples is None:
            return
        self._sample_count = convert_integer("samples", samples, maximum=_MAX_ROWS // max(self.row_count, 1))
        self.shape = (self._sample_count, *self.shape)
        self.row_count *= self._sample_count
        self.x = self.repeat_rows(self.x, self._dim)
        self.t = None if self.t is None else self.repeat_rows(self.t, 1)

    def repeat_rows(self, array: Array, width: int) -> Array:
        """Returns the rows of `array` once for each sample, unless it has a single one."""
        return array if self._sample_count == 1 or array.size == width else np.tile(array.ravel(), self._sample_count)

    def _merge_shape(self, name: str, shape: Shape) -> None:
        if shape == self.shape:
            return
        row_count = math.prod(shape)
        if self.row_count == 1 and (row_count != 1 or len(shape) > len(self.shape)):
            self.shape = shape
            self.row_count = row_count
        elif row_count != 1:
            raise UsageError(
                f"`{name}` has the leading shape {shape}, but other arguments have {self.shape}; "
                "give the same number of rows, or a single one"
            )


@dataclass(frozen=True)
class Paths:
    """Observed paths.

    Attributes:
        times: The times of each.
        values: The values of each, (time_count, dim).
        shape: (path_count,), or () if a single path was given.
    """

    times: list[Array]
    values: list[Array]
    shape: Shape


def _is_list_of_arrays(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and np.ndim(value[0]) > 0


def _split_times(times: Any) -> Array | list[Array]:
    """Returns the times that all paths share, or a list with those of each."""
    if _is_list_of_arrays(times):
        return [convert_times(f"times[{index}]", one) for index, one in enumerate(times)]
    array = convert_array("times", times)
    return list(array) if array.ndim == 2 else convert_times("times", array)


def convert_paths(dim: int, times: Any, paths: Any) -> Paths:
    """Returns the parameters `times` and `paths`, in any of the layouts that `Flow.fit` describes."""
    split_times = _split_times(times)
    if isinstance(split_times, list):
        items = paths if isinstance(paths, list | tuple) else np.atleast_1d(convert_array("paths", paths))
        values = [convert_array("paths", path) for path in items]
        if len(values) != len(split_times):
            raise UsageError(f"`paths` has {len(values)} paths, but `times` has the times of {len(split_times)}")
        result = Paths(split_times, values, (len(values),))
    else:
        array = convert_array("paths", paths)
        if array.shape == (len(split_times), dim) or array.ndim < 2 or array.ndim == 2 and dim > 1:
            result = Paths([split_times], [array], ())
        elif len(array) == len(split_times) != array.shape[1]:
            raise UsageError(
                f"`paths` has shape {array.shape}, with the times first, but must be (path_count, {len(array)}, {dim}); "
                "pass paths.swapaxes(0, 1)"
            )
        else:
            result = Paths([split_times] * len(array), list(array), (len(array),))
    for index, (own_times, path) in enumerate(zip(result.times, result.values, strict=True)):
        if path.shape != (len(own_times), dim) and (dim > 1 or path.shape != own_times.shape):
            raise UsageError(
                f"path {index} has shape {np.shape(path)}, but its {len(own_times)} times and dim={dim} "
                f"need {(len(own_times), dim)}"
            )
    return result

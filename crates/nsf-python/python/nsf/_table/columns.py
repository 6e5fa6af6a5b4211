"""Between arrays of NumPy or pandas and typed columns, which the extension turns into Arrow arrays.

pandas has an Arrow stream only where pyarrow is installed, so its columns take this route.
"""

from __future__ import annotations

import datetime
import decimal
import functools
import math
import numbers
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from nsf._errors import DataError

if TYPE_CHECKING:
    import pandas as pd

Kind: TypeAlias = Literal["float", "integer", "boolean", "text", "date", "timestamp", "duration", "period", "other"]

_ARROW_TIME_UNITS = ("s", "ms", "us", "ns")
_DATE_UNITS = ("Y", "M", "W", "D")


class Column(TypedDict):
    """One column.

    Attributes:
        name: Its name.
        kind: The type of its cells. A column of the kind `other` cannot be used.
        values: float64, int64 or bool values, or strings. Times are int64 counts of `unit`, and dates of days.
        unit: That of timestamps or durations, or the frequency of periods.
        zone: The time zone of timestamps.
        codes: If given, each cell's index into `values`, or -1 for a missing one.
    """

    name: str
    kind: Kind
    values: NDArray[Any] | list[str]
    unit: str | None
    zone: str | None
    codes: NDArray[np.int64] | None


def _create_column(name: str, kind: Kind, values: NDArray[Any] | list[str], unit: str | None = None) -> Column:
    return Column(name=name, kind=kind, values=values, unit=unit, zone=None, codes=None)


def _attach_codes(column: Column, codes: NDArray[Any]) -> Column:
    """Returns the column whose cells are those of `column` at the indices `codes`."""
    inner = column["codes"]
    column["codes"] = (codes if inner is None else np.append(inner, -1)[codes]).astype(np.int64, copy=False)
    return column


def format_zone(zone: datetime.tzinfo) -> str:
    """Returns the IANA name of a zone of zoneinfo, pytz or dateutil, or else its offset."""
    for attribute in ("key", "zone", "_filename"):
        if name := getattr(zone, attribute, None):
            return str(name).rpartition("zoneinfo/")[2]
    offset = datetime.datetime.now(zone).isoformat()[-6:]
    return "UTC" if offset == "+00:00" else offset


def _import_times(name: str, array: NDArray[Any]) -> Column:
    unit, multiple = np.datetime_data(array.dtype)
    is_duration = array.dtype.kind == "m"
    if unit in _DATE_UNITS and not is_duration:
        return _create_column(name, "date", array.astype("M8[D]").view(np.int64))
    if unit not in _ARROW_TIME_UNITS or multiple != 1:
        unit = "us"
    ticks = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return _create_column(name, "duration" if is_duration else "timestamp", ticks, unit)


def _import_datetimes(name: str, cells: list[datetime.datetime]) -> Column:
    zones = {format_zone(cell.tzinfo) if cell.tzinfo else None for cell in cells}
    if len(zones) > 1:
        return _create_column(name, "text", [cell.isoformat() for cell in cells])
    naive = [cell.astimezone(datetime.UTC).replace(tzinfo=None) if cell.tzinfo else cell for cell in cells]
    column = _import_times(name, np.array(naive, "M8[us]"))
    column["zone"] = zones.pop()
    return column


def _import_objects(name: str, cells: list[Any]) -> Column:
    """Returns the column of `cells`, none of which is missing. Cells of mixed types are read as text."""
    types = set(map(type, cells))

    def have_type(*classes: type) -> bool:
        return all(issubclass(one, classes) for one in types)

    if have_type(str):
        return _create_column(name, "text", cells)
    if have_type(bool, np.bool_) or have_type(np.datetime64) or have_type(np.timedelta64):
        return import_array(name, np.array(cells))
    if have_type(numbers.Integral, decimal.Decimal) and all(
        math.isfinite(cell) and cell == int(cell) for cell in cells
    ):
        # Larger integers may be identifiers, so they keep all their digits.
        if max(map(abs, cells)) >= 2**63:
            return _create_column(name, "text", [str(int(cell)) for cell in cells])
        return import_array(name, np.array(list(map(int, cells)), np.int64))
    if have_type(numbers.Real, decimal.Decimal):
        return import_array(name, np.array(cells, np.float64))
    if have_type(datetime.datetime):
        return _import_datetimes(name, cells)
    if types == {datetime.date}:
        return import_array(name, np.array(cells, "M8[D]"))
    if have_type(datetime.timedelta):
        return import_array(name, np.array(cells, "m8[us]"))
    if any(issubclass(one, list | dict | set | np.ndarray) for one in types):
        return _create_column(name, "other", np.zeros(len(cells)))
    return _create_column(name, "text", [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in cells])


def _import_present_cells(name: str, array: NDArray[Any], is_missing: NDArray[np.bool_]) -> Column:
    present = array[~is_missing]
    column = _import_objects(name, present.tolist()) if array.dtype == object else import_array(name, present)
    return _attach_codes(column, np.where(is_missing, -1, np.cumsum(~is_missing) - 1))


def import_array(name: str, array: NDArray[Any]) -> Column:
    """Returns the column of a NumPy array. NaN, NaT, None and masked cells are missing."""
    if array.ndim != 1:
        raise DataError(f"the column {name} has shape {array.shape}, but must have one axis; give each its own name")
    if isinstance(array, np.ma.MaskedArray):
        return _import_present_cells(name, array.data, np.ma.getmaskarray(array))
    match array.dtype.kind:
        case "f":
            return _create_column(name, "float", np.require(array, np.float64, ["C", "A"]))
        case "i" | "u" if np.can_cast(array.dtype, np.int64):
            return _create_column(name, "integer", np.require(array, np.int64, ["C", "A"]))
        case "b":
            return _create_column(name, "boolean", array)
        case "M" | "m":
            return _import_times(name, np.require(array, requirements=["C", "A"]))
        case "O":
            is_missing = [cell is None or isinstance(cell, float) and math.isnan(cell) for cell in array]
            return _import_present_cells(name, array, np.array(is_missing, bool))
        case _:
            return _import_objects(name, array.tolist())


def import_pandas_array(name: str, cells: pd.Series[Any] | pd.Index[Any]) -> Column:
    """Returns the column of a pandas series or index."""
    import pandas as pd

    dtype = cells.dtype
    if isinstance(dtype, np.dtype):
        array = cells.to_numpy()
        return import_array(name, array) if dtype.kind != "O" else _import_present_cells(name, array, pd.isna(array))
    if isinstance(dtype, pd.DatetimeTZDtype):
        column = import_array(name, cells.to_numpy(f"M8[{dtype.unit}]"))
        column["zone"] = format_zone(dtype.tz)
        return column
    if isinstance(dtype, pd.PeriodDtype):
        periods = pd.PeriodIndex(cells)
        return _create_column(name, "period", np.asarray(periods.astype("int64")), periods.freqstr)
    if isinstance(dtype, pd.CategoricalDtype):
        return _attach_codes(import_pandas_array(name, dtype.categories), pd.Categorical(cells).codes)
    if isinstance(dtype, pd.StringDtype):
        return _create_column(name, "text", cells.to_numpy(object, na_value="").tolist())
    return _import_present_cells(name, cells.to_numpy(object), np.asarray(cells.isna()))


def export_array(column: Column) -> NDArray[Any]:
    """Returns a result's column as a NumPy array. Zoned timestamps are in UTC."""
    values = np.asarray(column["values"])
    match column["kind"]:
        case "date":
            return values.view("M8[D]")
        case "timestamp":
            return values.view(f"M8[{column['unit']}]")
        case "duration":
            return values.view(f"m8[{column['unit']}]")
        case _:
            return values


@functools.lru_cache(maxsize=64)
def _create_column_index(names: tuple[str, ...]) -> pd.Index[str]:
    import pandas as pd

    return pd.Index(names)


def export_pandas_frame(columns: list[Column]) -> pd.DataFrame:
    """Returns a result's columns as a pandas data frame."""
    import pandas as pd

    names = _create_column_index(tuple(column["name"] for column in columns)).copy()

    text_type: Any = names.dtype

    def convert_column(column: Column) -> Any:
        array = export_array(column)
        if column["zone"]:
            return pd.DatetimeIndex(array, tz="UTC").tz_convert(column["zone"]).array
        return pd.array(array, text_type) if column["kind"] == "text" and text_type != object else array

    arrays = list(map(convert_column, columns))
    if pd.__version__.startswith("2."):
        return pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
    # The constructor's inference takes as long as a small forecast does.
    from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

    blocks = [
        (array[None] if isinstance(array, np.ndarray) else array, np.array([index]))
        for index, array in enumerate(arrays)
    ]
    frame: pd.DataFrame = create_dataframe_from_blocks(blocks, pd.RangeIndex(len(arrays[0])), names)
    return frame

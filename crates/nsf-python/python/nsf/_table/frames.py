"""Tables of each library, to and from the extension's. No library is imported unless its table is given or asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsf import _core
from nsf._errors import DataError
from nsf._runtime import FilePath
from nsf._table.columns import Column, export_array, export_pandas_frame, import_array, import_pandas_array

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


class ArrowStream(Protocol):
    """A table with the Arrow PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


TableLike: TypeAlias = "ArrowStream | pd.DataFrame | pl.LazyFrame | Mapping[str, ArrayLike] | FilePath"
Source: TypeAlias = _core.Table | FilePath


class Table:
    """A result whose input was a file, or a table of another library than pandas, polars or pyarrow.

    Any library that reads the Arrow PyCapsule interface takes it as it is.
    """

    def __init__(self, core: _core.Table) -> None:
        self._core = core

    def __len__(self) -> int:
        return self._core.count_rows()

    def __repr__(self) -> str:
        return f"<nsf.Table of {len(self)} rows: {', '.join(self.to_dict())}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_table, (self._core.export_columns(),)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self._core.export_stream()

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Returns a NumPy array for each column. Zoned times are in UTC."""
        return {column["name"]: export_array(column) for column in self._core.export_columns()}

    def to_pandas(self) -> pd.DataFrame:
        """Returns it as a pandas data frame. It does not need pyarrow."""
        return export_pandas_frame(self._core.export_columns())

    def to_polars(self) -> pl.DataFrame:
        """Returns it as a polars data frame."""
        import polars as pl

        return pl.DataFrame(self)

    def to_arrow(self) -> pa.Table:
        """Returns it as a pyarrow table."""
        import pyarrow as pa

        return pa.table(self)


def _restore_table(columns: list[Column]) -> Table:
    return Table(_core.Table.import_columns(columns))


def _is_instance(value: object, module_name: str, *class_names: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in class_names))


def format_name(name: object) -> str:
    """Returns a column's name as a string. The levels of a tuple are joined by spaces."""
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def _list_pandas_columns(frame: pd.DataFrame) -> list[Column]:
    """Returns the levels of the index that are named or that hold times, and then the columns."""
    import pandas as pd

    columns = [import_pandas_array(format_name(name), cells) for name, cells in frame.items()]
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return columns
    taken_names = {column["name"] for column in columns}
    levels = []
    for index, name in enumerate(frame.index.names):
        level = import_pandas_array(format_name(name), frame.index.get_level_values(index))
        if name is None and level["kind"] == "integer":
            continue
        if name is None:
            level["name"] = f"__index_level_{index}__" if level["kind"] == "text" else "time"
        if level["name"] not in taken_names:
            levels.append(level)
    return levels + columns


def _cast_nonstandard_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """polars exports empty and 128-bit columns in forms that the Arrow C interface does not have."""
    import polars as pl

    names = [name for name, dtype in frame.schema.items() if str(dtype) in ("Null", "Int128", "UInt128")]
    return frame.cast(dict.fromkeys(names, pl.String)) if names else frame


def _import_sequence(name: str, cells: Any) -> Column:
    if _is_instance(cells, "pandas", "Series", "Index"):
        return import_pandas_array(name, cells)
    if hasattr(cells, "__arrow_c_stream__") or hasattr(cells, "__arrow_c_array__"):
        cells = cells.to_pylist() if hasattr(cells, "to_pylist") else cells.to_list()
    return import_array(name, np.fromiter(cells, object) if isinstance(cells, list | tuple) else np.asanyarray(cells))


def _import_columns(parameter: str, columns: list[Column]) -> _core.Table:
    lengths = {one["name"]: len(one["values"] if one["codes"] is None else one["codes"]) for one in columns}
    if len(set(lengths.values())) != 1:
        raise DataError(f"`{parameter}` needs one or more columns of one length, but their lengths are {lengths}")
    return _core.Table.import_columns(columns)


def import_table(parameter: str, table: Any) -> Source:
    """Returns the `table` that was given as `parameter` in a form that the extension reads."""
    if isinstance(table, str | os.PathLike):
        return table
    if _is_instance(table, "pandas", "Series"):
        table = table.to_frame("value" if table.name is None else table.name)
    if _is_instance(table, "pandas", "DataFrame"):
        return _import_columns(parameter, _list_pandas_columns(table))
    if _is_instance(table, "polars", "LazyFrame"):
        table = table.collect()
    if _is_instance(table, "polars", "DataFrame"):
        table = _cast_nonstandard_columns(table)
    if hasattr(table, "__arrow_c_stream__"):
        return _core.Table.import_stream(table.__arrow_c_stream__())
    if isinstance(table, Mapping):
        return _import_columns(parameter, [_import_sequence(format_name(name), table[name]) for name in table])
    raise TypeError(
        f"`{parameter}` is of type {type(table).__name__}, but must be a data frame, an Arrow stream, a dict of "
        "columns or a file's path; for arrays of paths use nsf.Flow"
    )


def import_times(at: Any, time_name: str) -> Source:
    """Returns the parameter `at`, which is a table or a sequence of times."""
    is_sequence = (
        isinstance(at, list | tuple | range | np.ndarray)
        or _is_instance(at, "pandas", "Series", "Index")
        or _is_instance(at, "polars", "Series")
        or _is_instance(at, "pyarrow", "Array", "ChunkedArray")
    )
    return import_table("at", {time_name: at} if is_sequence else at)


def export_table(core: _core.Table, like: object) -> Any:
    """Returns `core` as the kind of table that `like` is."""
    table = Table(core)
    if _is_instance(like, "pandas", "DataFrame", "Series"):
        return table.to_pandas()
    if _is_instance(like, "polars", "DataFrame", "LazyFrame"):
        return table.to_polars()
    if _is_instance(like, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        return table.to_arrow()
    return table.to_dict() if isinstance(like, Mapping) else table

"""Writes types.parquet with pyarrow, whose files are what users have. `tests/parquet.rs` has the values to expect."""

import uuid
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

numbers = [Decimal("1.25"), None, Decimal("-300"), Decimal("0")]
columns = {
    "decimal32": pa.array(numbers, pa.decimal32(8, 3)),
    "decimal64": pa.array(numbers, pa.decimal64(12, 2)),
    "decimal128": pa.array(numbers, pa.decimal128(38, 18)),
    "decimal256": pa.array(numbers, pa.decimal256(76, 38)),
    "half": pa.array([1.25, None, -300.0, 0.0]).cast(pa.float16()),
    "long_id": pa.array([Decimal(10**20 + 1), Decimal(10**20), Decimal(0), Decimal(0)], pa.decimal128(38, 10)),
    "uuid": pa.array([uuid.UUID(int=2**127 + k).bytes for k in (5, 5, 255, 255)], pa.uuid()),
    "json": pa.array(["1", "1", "2", "2"], pa.json_()),
    "day": [date(2024, 1, 31)] * 4,
    "midnight": [datetime(2024, 1, 31)] * 4,
    "clock": [time(0, 0), time(9, 30), time(9, 30, 1, 250000), time(23, 59, 59)],
    "struct": [{"a": 1, "b": "x"}] * 4,
    "list": [[{"a": Decimal("1.5")}]] * 4,
    "pair": pa.array([[1.0, 2.0]] * 4, pa.list_(pa.float32(), 2)),
    "map": pa.array([[("a", 1)]] * 4, pa.map_(pa.string(), pa.int32())),
}
pq.write_table(pa.table(columns), Path(__file__).with_name("types.parquet"), row_group_size=3, write_statistics=False)

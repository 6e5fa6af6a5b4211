"""Writes the binary files beside it, with pandas, openpyxl, pyarrow and h5py. Each has 12 rows."""

import datetime
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd

directory = Path(__file__).parent
values = [1.125, 2.5, 1.75, 3.0, 2.25, 4.5, 3.125, 5.0, 4.25, 6.5, 5.125, 7.0]

workbook = openpyxl.Workbook()
workbook.active.title = "Notes"
workbook.active.append(["Exported", datetime.date(2024, 5, 1)])
for name, scale in [("North", 1), ("South", 10)]:
    sheet = workbook.create_sheet(name)
    sheet["B1"] = "Daily readings"
    sheet.append([])
    sheet.append([None, "Day", "level", "price"])
    for day, value in enumerate(values, start=1):
        sheet.append([None, datetime.date(2024, 3, day), value * scale, "2,5", *["checked"] * (day == 4)])
workbook.save(directory / "two-sheets.xlsx")
del workbook["South"]
workbook.save(directory / "one-sheet.xlsx")

frequencies = ["M", "Q", "Q-MAR", "Y", "W-WED", "B", "h"]
periods = {frequency: pd.period_range("2023-05-17", periods=12, freq=frequency) for frequency in frequencies}
pd.DataFrame({**periods, "level": values}).to_parquet(directory / "periods.parquet")

days = pd.date_range("2024-03-19", periods=12, tz="Europe/Berlin")
pd.DataFrame({"day": days, "level": values}).to_parquet(directory / "zoned.parquet")

with h5py.File(directory / "filled.h5", "w") as file:
    file["time"] = np.arange(12)
    file["level"] = np.array([*values[:3], 1e20, *values[4:]], dtype="f4")
    file["level"].attrs["_FillValue"] = 1e20
    file["packed"] = np.array([-999, *range(1, 12)], dtype="i2")
    file["packed"].attrs.update(_FillValue=np.int16(-999), scale_factor=0.5, add_offset=10.0)

with h5py.File(directory / "oversized.h5", "w") as file:
    file["times"] = np.arange(12)
    file.create_dataset("values", shape=(1_000_000, 12, 10), dtype="f4", chunks=(1000, 12, 10), compression="gzip")

"""Times the reading of 100,000 and a million rows in each format, and prints a Markdown table.

    scripts/python scripts/benchmarks/time_reading.py target/release/nsf out/reading

The files are written to the directory once, and kept. Each time is the CPU time of `nsf fit` with an output that
cannot be created, so that it stops once it has read the series.
"""

import argparse
import resource
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

ROW_COUNTS = [100_000, 1_000_000]
SERIES_COUNT = 100


def build_table(row_count: int) -> pd.DataFrame:
    """Hourly series of two random walks, with four decimals."""
    length = row_count // SERIES_COUNT
    walks = np.random.default_rng(0).normal(size=(row_count, 2)).cumsum(axis=0).round(4)
    return pd.DataFrame(
        {
            "series": np.repeat([f"s{index}" for index in range(SERIES_COUNT)], length),
            "time": np.tile(pd.date_range("2024-01-01", periods=length, freq="h"), SERIES_COUNT),
            "x": walks[:, 0],
            "y": walks[:, 1],
        }
    )


def write_hdf5(table: pd.DataFrame, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["values"] = table[["x", "y"]].to_numpy().reshape(SERIES_COUNT, -1, 2)
        file["times"] = np.arange(len(table) // SERIES_COUNT)


def write_long(table: pd.DataFrame, path: Path) -> None:
    table.melt(["series", "time"]).to_csv(path, index=False)


ISO = "%Y-%m-%dT%H:%M:%S"
# For each row of the result: the file's suffix, and the function that writes it.
FORMATS = {
    "CSV": ("csv", lambda table, path: table.to_csv(path, index=False)),
    "CSV on standard input": ("csv", None),
    "CSV, gzipped": ("csv.gz", lambda table, path: table.to_csv(path, index=False)),
    "CSV in long form, two lines a row": ("long.csv", write_long),
    "Whitespace": ("txt", lambda table, path: table.to_csv(path, index=False, sep=" ", date_format=ISO)),
    "JSON Lines": ("jsonl", lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso")),
    "xlsx": ("xlsx", lambda table, path: table.to_excel(path, index=False, engine="xlsxwriter")),
    "Parquet": ("parquet", lambda table, path: table.to_parquet(path)),
    "HDF5": ("h5", write_hdf5),
}


def read_child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_seconds(program: str, path: Path, row_count: int, is_piped: bool) -> float:
    command = [program, "fit", "-" if is_piped else path, "--out", path / "model"]
    start = read_child_seconds()
    result = subprocess.run(command, input=path.read_bytes() if is_piped else b"", capture_output=True, check=False)
    report = result.stderr.decode()
    assert f" {row_count} rows in " in report and "cannot be written" in report, report
    return read_child_seconds() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for row_count in ROW_COUNTS:
        table = build_table(row_count)
        for suffix, write in FORMATS.values():
            path = arguments.directory / f"{row_count}.{suffix}"
            if write is not None and not path.exists():
                write(table, path)
    print("| Format | 100,000 rows | A million rows | Ratio |\n|---|--:|--:|--:|")
    for name, (suffix, write) in FORMATS.items():
        small, large = (
            measure_seconds(arguments.program, arguments.directory / f"{count}.{suffix}", count, is_piped=write is None)
            for count in ROW_COUNTS
        )
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |")


if __name__ == "__main__":
    main()

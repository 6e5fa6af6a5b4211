"""Data and fitted models that several test modules share."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nsf
from processes import simulate_ornstein_uhlenbeck

REPOSITORY = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def program_directory() -> Path:
    """The directory of the workspace's release build."""
    return Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"), "release").resolve()


@pytest.fixture
def run_command(program_directory: Path, tmp_path: Path) -> Callable[[str], str]:
    """Runs `nsf` with these arguments in the test's directory, and returns its output."""

    def run_arguments(arguments: str) -> str:
        command = [program_directory / "nsf", *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run_arguments


@pytest.fixture(scope="session")
def sales() -> pd.DataFrame:
    """Three daily series of 60 rows, with one missing cell."""
    units = 50 + np.random.default_rng(0).normal(size=(3, 60)).cumsum(axis=1)
    units[1, 30] = np.nan
    dates = np.tile(pd.date_range("2024-01-01", periods=60).to_numpy("M8[us]"), 3)
    return pd.DataFrame({"date": dates, "shop": np.repeat(["north", "south", "west"], 60), "units": units.ravel()})


@pytest.fixture(scope="session")
def model(sales: pd.DataFrame) -> nsf.Model:
    return nsf.fit(sales, series="shop", model="linear")


@pytest.fixture(scope="session")
def flow() -> nsf.Flow:
    """A flow of the process in `processes.py`."""
    times = np.arange(21) * 0.1
    return nsf.Flow(2).fit(times, simulate_ornstein_uhlenbeck(times, 3000, seed=0), steps=1500)

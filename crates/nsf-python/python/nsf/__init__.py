"""Neural Stochastic Flows: solver-free sampling of SDEs, and calibrated forecasts of irregular time series.

`fit` and `backtest` take a table of series. `Flow` and `LatentFlow` are the method itself, on NumPy arrays.
"""

from nsf._array.base import TrainingReport
from nsf._array.flow import Flow
from nsf._array.latent import LatentFlow
from nsf._core import __version__
from nsf._errors import DataError, NsfError, NsfWarning, TrainingError, UsageError
from nsf._figure import Figure
from nsf._loading import load
from nsf._table.fitting import Backtest, backtest, fit
from nsf._table.frames import Table
from nsf._table.model import Model

__all__ = [
    "Backtest",
    "DataError",
    "Figure",
    "Flow",
    "LatentFlow",
    "Model",
    "NsfError",
    "NsfWarning",
    "Table",
    "TrainingError",
    "TrainingReport",
    "UsageError",
    "__version__",
    "backtest",
    "fit",
    "load",
]

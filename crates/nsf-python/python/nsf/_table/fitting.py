"""Fits a model to a table, or backtests one on it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Unpack

from nsf import _core
from nsf._errors import emit_warnings
from nsf._figure import Figure
from nsf._progress import open_progress
from nsf._runtime import Runtime, convert_integer, convert_optional_count
from nsf._table.arguments import (
    DEFAULT_QUANTILES,
    BacktestArguments,
    FitOptions,
    Span,
    build_fit_arguments,
    format_span,
    list_quantiles,
    select_runtime,
)
from nsf._table.frames import TableLike, export_table
from nsf._table.model import Model


def fit(table: TableLike, **options: Unpack[FitOptions]) -> Model:
    """Chooses and fits a model of the series in a table, as `nsf fit` does. Ctrl-C stops it.

    The times may be uneven, and cells may be missing. A role that is not given is found from the table.

    Args:
        table: A pandas or polars data frame, anything with an Arrow stream, a dict of columns, or a file's path.

    Keyword Args:
        time: The time column, or its parts as in ["year", "month"]. It may be a pandas index.
        series: The columns that together name a series, or "none".
        variable: In long form, the column that names each row's variable.
        values: The columns to forecast.
        controls: Inputs that are known in advance.
        static: Covariates that are constant in a series.
        log: Positive columns, which are modelled by their logarithms.
        bounds: {column: (low, high)}, in place of the inferred support. None is no bound.
        season: The period of a season. For dates, the year, the week and the day are tried in any case.
        model: "auto", "linear", "direct", "latent" or "recurrent".
        steps: The most training steps for each candidate.
        seed: The seed, by default 0.
        config: Further settings, as a dict or the path of a YAML file.
        checkpoints: A directory in which training keeps its state until it is done.
        resume: Whether to go on from the state in `checkpoints`.
        progress: Whether to show progress, or a function of (candidate, step, step_count).
            By default it shows in a terminal and in a notebook.
        dates: The order in text such as 01/02/2024: "dmy", "mdy" or "ymd".
        decimal: The decimal mark in text such as 1,234: "point" or "comma".
        case: Whether to "ignore" or "keep" letter case in the names of series.
        missing: Words or numbers that mean a missing value.
        timezone: The zone of local times, seasons and calendar steps.
        duplicates: What to keep of different values at one time: "first", "last" or "mean".
        encoding: That of a text file.
        sheet: The worksheet of a workbook.
        device: Where the work runs, by default "cpu".
        threads: The number of threads, by default one for each core. It does not change the result.

    Raises:
        DataError: The table has a fault. The message names its row and column.
        UsageError: An option cannot be used.
    """
    arguments = build_fit_arguments(table, options)
    runtime = select_runtime(options, Runtime())
    with open_progress(options.get("progress")) as callback:
        core = _core.Model.fit(arguments, runtime.create_execution(), callback)
    emit_warnings(core.get_warnings())
    return Model(core, runtime)


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """The result of `backtest`. It prints as a table of the scores.

    Attributes:
        scores: Those of `Model.score`, over all origins.
        forecasts: `origin`, the columns of `Model.forecast` and `actual`, as the kind of table that was given.
        model: The model of the rows up to the first origin.
        figure: The last forecasts over what followed, and each variable's coverage.
    """

    scores: dict[str, Any]
    forecasts: Any
    model: Model
    figure: Figure
    _description: str = field(repr=False)

    def __repr__(self) -> str:
        return self._description


def backtest(
    table: TableLike,
    *,
    horizon: Span,
    origins: int | None = None,
    samples: int = 1000,
    quantiles: float | Iterable[float] = DEFAULT_QUANTILES,
    **options: Unpack[FitOptions],
) -> Backtest:
    """Scores forecasts from rolling origins, beside a random walk's and a seasonal naive forecast's.

    The model is fitted once, on the rows up to the first origin. No forecast reads a later value than its origin's.

    Args:
        table: The series.
        horizon: How far each origin forecasts.
        origins: The number of origins, by default from 10 to 100.
        samples: The samples behind each forecast.
        quantiles: The probabilities of the quantiles.
        **options: Those of `fit`.
    """
    arguments = build_fit_arguments(table, options)
    request = BacktestArguments(
        horizon=format_span(horizon),
        origins=convert_optional_count("origins", origins),
        samples=convert_integer("samples", samples),
        quantiles=list_quantiles(quantiles),
    )
    runtime = select_runtime(options, Runtime())
    with open_progress(options.get("progress")) as callback:
        result = _core.run_backtest(arguments, request, runtime.create_execution(), callback)
    emit_warnings(result["model"].get_warnings())
    return Backtest(
        scores=json.loads(result["scores"]),
        forecasts=export_table(result["forecasts"], table),
        model=Model(result["model"], runtime),
        figure=Figure(**result["figure"]),
        _description=result["description"],
    )

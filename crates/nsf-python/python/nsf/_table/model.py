"""A fitted model of a table's series."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, Unpack, get_args

from nsf import _core
from nsf._errors import UsageError, emit_warnings
from nsf._figure import Figure
from nsf._runtime import FilePath, Runtime, Seed, convert_integer, convert_seed
from nsf._table.arguments import (
    DEFAULT_QUANTILES,
    Operation,
    QueryArguments,
    ReadOptions,
    Span,
    build_parse_arguments,
    check_option_names,
    format_optional_span,
    list_quantiles,
    select_runtime,
)
from nsf._table.frames import TableLike, export_table, import_table, import_times

_DEFAULT_SAMPLES: dict[Operation, int] = {"forecast": 2000, "sample": 100, "impute": 1000}


@dataclass(frozen=True, kw_only=True)
class _Request:
    """The arguments of a query, as they were given."""

    operation: Operation
    horizon: Span | None = None
    every: Span | None = None
    at: Any
    samples: int
    quantiles: float | Iterable[float] = ()
    seed: Seed


class Model:
    """A model of some series, which forecasts, samples and scores others like them. `fit` and `load` give one.

    It never changes, so threads may share it, and it pickles. It prints as `nsf inspect` does.

    A span is a number in the time column's unit. For dates it is a `timedelta`, or text such as "90s", "12h", "30d",
    "10b" (business days), "2w", "3mo" or "1y". The `options` of each method are those of `fit` from `dates` on.
    A result is the same kind of table as `history`.
    """

    def __init__(self, core: _core.Model, runtime: Runtime) -> None:
        self._core = core
        self._runtime = runtime

    def __repr__(self) -> str:
        return self._core.describe()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_core": self.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _core=_core.Model.from_bytes(state["_core"]))

    @classmethod
    def load(cls, path: FilePath, *, device: str = "cpu", threads: int | None = None) -> Self:
        """Opens a file that `save` or `nsf fit` wrote. `device` and `threads` become the defaults of its methods."""
        # A file that cannot be opened raises its own `OSError`.
        Path(path).open("rb").close()
        return cls(_core.Model.load(path), Runtime(device, threads))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Returns the model whose file has the contents `data`."""
        return cls(_core.Model.from_bytes(data), Runtime())

    def save(self, path: FilePath) -> None:
        """Writes the model's file atomically. The `nsf` command opens it."""
        self._core.save(path)

    def to_bytes(self) -> bytes:
        """Returns the contents of the model's file."""
        return self._core.to_bytes()

    @property
    def summary(self) -> dict[str, Any]:
        """What was fitted, on what, and why it was chosen, with the keys of `nsf inspect --json`."""
        summary: dict[str, Any] = json.loads(self._core.serialize_summary())
        return summary

    def forecast(
        self,
        history: TableLike,
        *,
        horizon: Span | None = None,
        every: Span | None = None,
        at: Any = None,
        quantiles: float | Iterable[float] = DEFAULT_QUANTILES,
        samples: int = _DEFAULT_SAMPLES["forecast"],
        seed: Seed = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Forecasts each series from its end.

        Args:
            history: The series so far.
            horizon: How far past the end of each series.
            every: The step. By default only the horizon is forecast.
            at: In place of `horizon`, a sequence of times, or a table of them with the series and the controls.
            quantiles: The probabilities of the quantiles.
            samples: The samples behind each figure.
            seed: The seed.

        Returns:
            The columns `series`, `time`, `variable`, `mean`, `sd`, and one such as `q0.05` for each quantile.
        """
        request = _Request(
            operation="forecast", horizon=horizon, every=every, at=at, samples=samples, quantiles=quantiles, seed=seed
        )
        return self._run_query(history, request, options)

    def sample(
        self,
        history: TableLike,
        *,
        horizon: Span | None = None,
        every: Span | None = None,
        at: Any = None,
        samples: int = _DEFAULT_SAMPLES["sample"],
        seed: Seed = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Samples `samples` whole paths of each series. The other arguments are those of `forecast`.

        At times inside the history, the paths are bridges through its observations.

        Returns:
            The columns `series`, `sample`, `time`, and one for each variable.
        """
        request = _Request(operation="sample", horizon=horizon, every=every, at=at, samples=samples, seed=seed)
        return self._run_query(history, request, options)

    def impute(
        self,
        history: TableLike,
        *,
        at: Any = None,
        quantiles: float | Iterable[float] = DEFAULT_QUANTILES,
        samples: int = _DEFAULT_SAMPLES["impute"],
        seed: Seed = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Returns the columns of `forecast` for each missing cell, or for the times `at`, given all other rows."""
        request = _Request(operation="impute", at=at, samples=samples, quantiles=quantiles, seed=seed)
        return self._run_query(history, request, options)

    def score(self, table: TableLike, *, horizon: Span | None = None, **options: Unpack[ReadOptions]) -> dict[str, Any]:
        """Predicts each row of `table` from all before it, or from those at least `horizon` earlier.

        Returns:
            `nll`, `crps`, `mse`, `coverage90` and `transitions`. The first four are also under `random_walk` and
            `seasonal_naive`, and `by_variable` has all of these for each variable.
        """
        execution = self._create_execution(options)
        span = format_optional_span(horizon)
        text = self._core.score(import_table("table", table), span, build_parse_arguments(options), execution)
        scores: dict[str, Any] = json.loads(text)
        return scores

    def plot(
        self,
        history: TableLike,
        *,
        horizon: Span | None = None,
        every: Span | None = None,
        at: Any = None,
        kind: Operation = "forecast",
        samples: int | None = None,
        seed: Seed = 0,
        **options: Unpack[ReadOptions],
    ) -> Figure:
        """Draws the result of the method `kind`, "forecast", "sample" or "impute", for the first series."""
        if kind not in get_args(Operation):
            raise UsageError(f"`kind` is {kind!r}, but must be one of {get_args(Operation)}")
        sample_count = _DEFAULT_SAMPLES[kind] if samples is None else samples
        request = _Request(operation=kind, horizon=horizon, every=every, at=at, samples=sample_count, seed=seed)
        execution = self._create_execution(options)
        answer = self._core.plot(self._build_query(history, request, options), execution)
        emit_warnings(answer["warnings"])
        return Figure(**answer["value"])

    def plot_dynamics(self) -> Figure:
        """Draws the learned drift and diffusion."""
        return Figure(**self._core.plot_dynamics(self._runtime.create_execution()))

    def _create_execution(self, options: ReadOptions) -> _core.Execution:
        check_option_names(options, ReadOptions)
        return select_runtime(options, self._runtime).create_execution()

    def _build_query(self, history: TableLike, request: _Request, options: ReadOptions) -> QueryArguments:
        return QueryArguments(
            operation=request.operation,
            history=import_table("history", history),
            horizon=format_optional_span(request.horizon),
            every=format_optional_span(request.every),
            at=None if request.at is None else import_times(request.at, self._core.get_time_name()),
            samples=convert_integer("samples", request.samples),
            quantiles=list_quantiles(request.quantiles),
            seed=convert_seed(request.seed),
            parsing=build_parse_arguments(options),
        )

    def _run_query(self, history: TableLike, request: _Request, options: ReadOptions) -> Any:
        execution = self._create_execution(options)
        answer = self._core.query(self._build_query(history, request, options), execution)
        emit_warnings(answer["warnings"], stack_level=3)
        return export_table(answer["value"], history)

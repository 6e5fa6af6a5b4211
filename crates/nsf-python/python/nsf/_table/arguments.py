"""The keyword arguments of the table functions, and their conversion to the structs that the extension reads."""

import datetime
import numbers
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from nsf._errors import UsageError
from nsf._progress import Progress
from nsf._runtime import FilePath, Runtime, Seed, convert_optional_count, convert_seed, serialize_settings
from nsf._table.columns import format_zone
from nsf._table.frames import Source, TableLike, format_name, import_table

Span: TypeAlias = str | float | datetime.timedelta | np.timedelta64
Names: TypeAlias = str | int | Iterable[str | int]
Operation: TypeAlias = Literal["forecast", "sample", "impute"]

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)


class ReadOptions(TypedDict, total=False):
    """How a table's cells are parsed, and where the work runs. `nsf.fit` describes each."""

    dates: Literal["dmy", "mdy", "ymd"] | None
    decimal: Literal["point", "comma"] | None
    case: Literal["ignore", "keep"] | None
    missing: str | float | Iterable[str | float] | None
    encoding: str | None
    timezone: str | datetime.tzinfo | None
    sheet: str | None
    duplicates: Literal["first", "last", "mean"] | None
    device: str
    threads: int | None


class FitOptions(ReadOptions, total=False):
    """The columns' roles and the settings of a fit. `nsf.fit` describes each."""

    time: Names | None
    series: Names | None
    variable: str | None
    values: Names | None
    controls: Names | None
    static: Names | None
    log: Names | None
    bounds: Mapping[str, tuple[float | None, float | None]] | str | None
    season: Span | None
    model: Literal["auto", "linear", "direct", "latent", "recurrent"] | None
    steps: int | None
    seed: Seed
    config: Mapping[str, Any] | FilePath | None
    checkpoints: FilePath | None
    resume: bool
    progress: Progress


@dataclass(frozen=True)
class ParseArguments:
    dates: str | None
    decimal: str | None
    case: str | None
    missing: list[str]
    encoding: str | None
    timezone: str | None
    sheet: str | None
    duplicates: str | None


@dataclass(frozen=True)
class FitArguments:
    table: Source
    time: str | None
    series: str | None
    variable: str | None
    values: list[str]
    controls: list[str]
    statics: list[str]
    log: list[str]
    bounds: list[str]
    season: str | None
    config_path: FilePath | None
    settings: str
    checkpoints: FilePath | None
    resume: bool
    parsing: ParseArguments


@dataclass(frozen=True)
class QueryArguments:
    operation: Operation
    history: Source
    horizon: str | None
    every: str | None
    at: Source | None
    samples: int
    quantiles: list[float]
    seed: int
    parsing: ParseArguments


@dataclass(frozen=True)
class BacktestArguments:
    horizon: str
    origins: int | None
    samples: int
    quantiles: list[float]


def format_span(span: Span) -> str:
    """Returns `span` as the command takes it. A duration of whole days is so many calendar days."""
    if isinstance(span, np.timedelta64):
        unit = np.datetime_data(span.dtype)[0]
        if unit in ("Y", "M"):
            return f"{span.astype('m8[M]').astype(int)}mo"
        span = datetime.timedelta(seconds=float(span / np.timedelta64(1, "s")))
    if isinstance(span, datetime.timedelta):
        return f"{span.total_seconds()!r}s" if span.seconds or span.microseconds else f"{span.days}d"
    return repr(float(span)) if isinstance(span, numbers.Real) else str(span)


def format_optional_span(span: Span | None) -> str | None:
    """Returns `span` as the command takes it, if it is given."""
    return None if span is None else format_span(span)


def list_quantiles(quantiles: float | Iterable[float]) -> list[float]:
    """Returns one probability or several as a list."""
    return [float(one) for one in quantiles] if isinstance(quantiles, Iterable) else [float(quantiles)]


def _list_names(names: object) -> list[str]:
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [format_name(name) for name in names]
    return [format_name(names)]


def _join_names(names: Names | None) -> str | None:
    return None if names is None else ",".join(_list_names(names)) or "none"


def _list_bounds(bounds: Mapping[str, tuple[float | None, float | None]] | str | None) -> list[str]:
    if not isinstance(bounds, Mapping):
        return _list_names(bounds)
    texts = []
    for name, ends in bounds.items():
        if not isinstance(ends, Sized) or len(ends) != 2:
            raise UsageError(f"`bounds` has {ends!r} for {name}, but needs (low, high), with None for no bound")
        texts.append(f"{format_name(name)}=" + ":".join("" if end is None else repr(float(end)) for end in ends))
    return texts


def check_option_names(options: Mapping[str, object], known: type[ReadOptions]) -> None:
    """Raises `TypeError` for a keyword argument that is not among the `known` ones."""
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(known.__annotations__)}")


def select_runtime(options: ReadOptions, default: Runtime) -> Runtime:
    """Returns the device and the thread count of `options`, or else those of `default`."""
    return Runtime(options.get("device", default.device), options.get("threads", default.threads))


def build_parse_arguments(options: ReadOptions) -> ParseArguments:
    """Returns the options that say how cells are parsed."""
    timezone = options.get("timezone")
    return ParseArguments(
        dates=options.get("dates"),
        decimal=options.get("decimal"),
        case=options.get("case"),
        missing=_list_names(options.get("missing")),
        encoding=options.get("encoding"),
        timezone=format_zone(timezone) if isinstance(timezone, datetime.tzinfo) else timezone,
        sheet=options.get("sheet"),
        duplicates=options.get("duplicates"),
    )


def build_fit_arguments(table: TableLike, options: FitOptions) -> FitArguments:
    """Returns the table with the options of its fit. `model`, `steps` and `seed` replace those of `config`."""
    check_option_names(options, FitOptions)
    config = options.get("config")
    explicit = {
        "model": options.get("model"),
        "steps": convert_optional_count("steps", options.get("steps")),
        "seed": convert_seed(options["seed"]) if "seed" in options else None,
    }
    settings = dict(config) if isinstance(config, Mapping) else {}
    settings.update((name, value) for name, value in explicit.items() if value is not None)
    if options.get("resume") and options.get("checkpoints") is None:
        raise UsageError("`resume` needs the directory `checkpoints` of the fit that was stopped")
    return FitArguments(
        table=import_table("table", table),
        time=_join_names(options.get("time")),
        series=_join_names(options.get("series")),
        variable=_join_names(options.get("variable")),
        values=_list_names(options.get("values")),
        controls=_list_names(options.get("controls")),
        statics=_list_names(options.get("static")),
        log=_list_names(options.get("log")),
        bounds=_list_bounds(options.get("bounds")),
        season=format_optional_span(options.get("season")),
        config_path=None if isinstance(config, Mapping) else config,
        settings=serialize_settings(settings),
        checkpoints=options.get("checkpoints"),
        resume=bool(options.get("resume")),
        parsing=build_parse_arguments(options),
    )

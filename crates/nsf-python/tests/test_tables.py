"""Tables in other forms give the result of a clean one, or an error that names the cause."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nsf

EQUIVALENT_TABLES = {
    "polars": pl.from_pandas,
    "polars, lazy and categorical": lambda t: pl.from_pandas(t).lazy().cast({"shop": pl.Categorical, "date": pl.Date}),
    "polars, with other types": lambda t: pl.from_pandas(t).with_columns(empty=None, nested=pl.lit([1, 2])),
    "pyarrow": pa.table,
    "pyarrow, in slices": lambda t: pa.concat_tables([pa.table(t).slice(0, 7), pa.table(t).slice(7)]).to_reader(),
    "dict of arrays": lambda t: {name: cells.to_numpy() for name, cells in t.items()},
    "dict of lists": lambda t: pa.table(t).to_pydict(),
    "masked array": lambda t: {**t, "units": np.ma.masked_equal(t["units"].fillna(0), 0)},
    "time in the index": lambda t: t.set_index("date"),
    "time in an unnamed index": lambda t: t.set_index("date").rename_axis(None),
    "time in the index and a column": lambda t: t.set_index("date", drop=False),
    "series of a multi-index": lambda t: t.set_index(["shop", "date"])["units"],
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
    "reversed view": lambda t: t[::-1],
    "categorical": lambda t: t.astype({"shop": pd.CategoricalDtype(["west", "unused", "south", "north"])}),
    "objects": lambda t: t.astype(object),
    "nullable": lambda t: t.convert_dtypes(),
    "backed by Arrow": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "dates as text": lambda t: t.astype({"date": str}),
    "date objects": lambda t: t.assign(date=t["date"].dt.date),
    "periods": lambda t: t.assign(date=t["date"].dt.to_period("D")),
    "nanoseconds": lambda t: t.astype({"date": "M8[ns]"}),
    "decimals": lambda t: t.assign(units=[None if np.isnan(x) else decimal.Decimal(x) for x in t["units"]]),
    "a column of lists": lambda t: t.assign(tags=[["a"]] * len(t)),
}


@pytest.mark.parametrize("form", EQUIVALENT_TABLES)
def test_any_form_of_a_table_gives_the_same_forecast(sales, model, form):
    convert = EQUIVALENT_TABLES[form]
    forecast = nsf.fit(convert(sales), series="shop", model="linear").forecast(convert(sales), horizon="2d")
    assert_array_equal(np.asarray(forecast["mean"]), model.forecast(sales, horizon="2d")["mean"])


@pytest.mark.parametrize("form", ["polars", "pyarrow", "dict of arrays", "nanoseconds"])
def test_a_result_is_the_kind_of_table_that_was_given(sales, model, form):
    table = EQUIVALENT_TABLES[form](sales)
    assert type(model.sample(table, horizon="1d")) is type(table)


def test_any_arrow_stream_gives_an_arrow_stream(sales, model):
    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.table(sales).__arrow_c_stream__()

    forecast = model.forecast(Stream(), horizon="2d")
    assert pa.table(forecast).equals(model.forecast(pa.table(sales), horizon="2d"))


@pytest.mark.parametrize(
    ("times", "horizon"),
    [
        (pd.date_range("2024-01-01", periods=31, unit="ns"), datetime.timedelta(days=1)),
        (pd.date_range("2024-03-01 12:00", periods=31, tz="Europe/Berlin", unit="s"), "1d"),
        (pd.date_range("2024-01-01", periods=31, freq="h", tz="+05:30"), np.timedelta64(1, "h")),
        (pd.date_range("2024-01-01", periods=31, freq="250ms", tz="UTC", unit="ms"), pd.Timedelta("250ms")),
        (pd.date_range("2024-01-01", periods=31, freq="ME"), "1mo"),
        (pd.timedelta_range("0s", periods=31, freq="90min"), "90min"),
        (pd.Index(np.arange(31) * 5), 5),
        (pd.Index(np.arange(31) * 0.5), 0.5),
    ],
)
@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas])
def test_a_forecast_joins_with_the_rows_that_follow(times, horizon, convert):
    if convert is pl.from_pandas and str(getattr(times, "tz", "")) == "UTC+05:30":
        times = times.tz_convert("Asia/Kolkata")
    table = convert(pd.DataFrame({"time": times, "series": 7, "y": np.random.default_rng(0).normal(size=31)}))
    forecast = nsf.fit(table[:30]).forecast(table[:30], horizon=horizon)
    for name in ("time", "series"):
        assert forecast[name].dtype == table[name].dtype
        assert list(forecast[name]) == list(table[name][30:])


@pytest.mark.parametrize("convert", [list, pd.Series, np.array, lambda days: pd.DataFrame({"date": days})])
def test_at_takes_a_sequence_or_a_table(sales, model, convert):
    at = convert(pd.date_range("2024-03-01", periods=2))
    assert_array_equal(model.forecast(sales, at=at)["mean"], model.forecast(sales, horizon="2d", every="1d")["mean"])


def test_names_stay_text_and_need_not_be_strings(sales):
    table = sales.replace({"north": "=1+1", "south": "007", "west": "--at 東"}).set_axis([0, 1, 2], axis=1)
    forecast = nsf.fit(table, time=0, series=1, model="linear").forecast(table, horizon="1d")
    assert set(forecast["series"]) == {"=1+1", "007", "--at 東"}
    assert set(forecast["variable"]) == {"2"}


@pytest.mark.parametrize(
    ("convert", "expected"),
    [
        (lambda t: t[:0], "no rows"),
        (lambda t: pa.table(t).slice(0, 0), "no rows"),
        (lambda t: pd.DataFrame(), "one or more columns"),
        (lambda t: {"date": [1, 2], "shop": [1]}, "one length"),
        (lambda t: {"date": [1, 2], "shop": np.ones((2, 2))}, "one axis"),
        (lambda t: pa.chunked_array([[1, 2]]), "cannot be read as a table"),
        (lambda t: t.drop(columns="date"), "name the time with `time`"),
        (lambda t: t.drop(columns="shop"), "no column shop"),
        (lambda t: pd.concat([t, t["units"] + 1], axis=1), "both named units"),
        (lambda t: t.assign(units=t["units"].mask(t.index == 4, np.inf)), "row 5, column units"),
        (lambda t: t.assign(units=np.nan), "no column of numbers"),
        (lambda t: t.groupby("shop").head(2), "too few rows"),
    ],
)
def test_a_bad_table_is_a_data_error(sales, convert, expected):
    with pytest.raises(nsf.DataError, match=expected):
        nsf.fit(convert(sales), series="shop")


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        lambda t: t.rename(columns={"shop": "series"}).astype({"units": object}).fillna("closed"),
        lambda t: pd.concat([t, t[:1].assign(units=49)]).rename(columns={"shop": "series"}),
    ],
)
def test_the_remedy_in_a_message_works_as_a_keyword_argument(sales, convert):
    table = convert(sales)
    with pytest.raises(nsf.DataError) as failure:
        nsf.fit(table, model="linear")
    name, value = next(word for word in str(failure.value).split() if "=" in word).rstrip(",").split("=")
    assert nsf.fit(table, model="linear", **{name: value.strip('"')}).summary["counts"]["series"] == 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "either `horizon`"),
        ({"horizon": "1d", "at": ["2024-03-05"]}, "either `horizon`"),
        ({"horizon": 3}, "needs a unit"),
        ({"horizon": "-1d"}, "positive"),
        ({"horizon": "1d", "quantiles": [5, 95]}, "between 0 and 1"),
        ({"horizon": "1d", "samples": -1}, "`samples` is -1"),
        ({"horizon": "1d", "timezone": "Mars"}, 'timezone="Mars"'),
    ],
)
def test_a_bad_option_is_a_usage_error(sales, model, options, expected):
    with pytest.raises(nsf.UsageError, match=expected):
        model.forecast(sales, **options)


def test_an_unknown_option_or_table_type_is_a_type_error(sales):
    with pytest.raises(TypeError, match="'statics'"):
        nsf.fit(sales, statics="shop")
    with pytest.raises(TypeError, match="nsf.Flow"):
        nsf.fit(np.ones((20, 2)))

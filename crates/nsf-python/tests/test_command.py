"""Python and the `nsf` command give the same results, and open each other's files."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import nsf


@pytest.mark.parametrize("kind", ["auto", "linear", "direct", "latent", "recurrent"])
def test_the_models_have_the_same_bytes(sales, run_command, tmp_path, kind):
    sales.to_parquet(tmp_path / "sales.parquet")
    run_command(f"fit sales.parquet --series shop --model {kind} --steps 20 --seed 3 --out command.nsf")
    nsf.fit(sales, series="shop", model=kind, steps=20, seed=3).save(tmp_path / "python.nsf")
    assert (tmp_path / "python.nsf").read_bytes() == (tmp_path / "command.nsf").read_bytes()


def test_every_role_gives_the_same_model(sales, run_command, tmp_path):
    rng = np.random.default_rng(0)
    table = sales.assign(offer=rng.random(180) < 0.3, region=np.where(sales["shop"] == "west", "a", "b"), other=1.5)
    table.to_csv(tmp_path / "sales.csv", index=False)
    flags = "--time date --series shop --values units --controls offer --static region --bounds units=0: --season 7d"
    run_command(f"fit sales.csv {flags} --missing -999 --model linear --out command.nsf")
    roles = {"time": "date", "series": ["shop"], "values": "units", "controls": ["offer"], "static": "region"}
    model = nsf.fit(table, **roles, bounds={"units": (0, None)}, season="7d", missing=-999, model="linear")
    assert model.to_bytes() == (tmp_path / "command.nsf").read_bytes()


@pytest.mark.parametrize(
    ("operation", "options"),
    [("forecast", {"horizon": "3d", "every": "1d"}), ("sample", {"horizon": "2d", "samples": 7}), ("impute", {})],
)
def test_queries_give_the_same_tables(sales, model, run_command, tmp_path, operation, options):
    sales.to_parquet(tmp_path / "sales.parquet")
    model.save(tmp_path / "python.nsf")
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    run_command(f"{operation} python.nsf --history sales.parquet {flags} --seed 5 --out result.parquet")
    result = getattr(nsf.load(tmp_path / "python.nsf"), operation)(tmp_path / "sales.parquet", seed=5, **options)
    assert result.to_arrow().equals(pq.read_table(tmp_path / "result.parquet"))
    frame = getattr(model, operation)(sales, seed=5, **options)
    pd.testing.assert_frame_equal(frame, result.to_pandas(), check_dtype=False, check_exact=True)


def test_scores_summaries_and_backtests_are_the_same(sales, model, run_command, tmp_path):
    sales.to_parquet(tmp_path / "sales.parquet")
    model.save(tmp_path / "python.nsf")
    assert model.score(sales, horizon="2d") == json.loads(
        run_command("score python.nsf sales.parquet --horizon 2d --json")
    )
    assert model.summary == json.loads(run_command("inspect python.nsf --json"))
    assert str(model) == run_command("inspect python.nsf")
    scores = run_command("backtest sales.parquet --series shop --model linear --horizon 2d --json --out result.parquet")
    result = nsf.backtest(sales, series="shop", model="linear", horizon="2d")
    assert result.scores == json.loads(scores)
    np.testing.assert_array_equal(result.forecasts["q0.95"], pq.read_table(tmp_path / "result.parquet")["q0.95"])


def test_figures_are_the_same(sales, model, run_command, tmp_path):
    sales.to_parquet(tmp_path / "sales.parquet")
    model.save(tmp_path / "python.nsf")
    run_command("forecast python.nsf --history sales.parquet --horizon 9d --plot command.png")
    model.plot(sales, horizon="9d").save(tmp_path / "python.png")
    assert (tmp_path / "python.png").read_bytes() == (tmp_path / "command.png").read_bytes()

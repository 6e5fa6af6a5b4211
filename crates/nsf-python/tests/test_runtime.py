"""Python's habits: threads, signals, forks, pickles, warnings and optional libraries."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nsf
from processes import MEAN

TIMES = np.arange(12.0)
PATHS = np.random.default_rng(0).normal(size=(20, 12, 2)).cumsum(axis=1)
# A fit of so many steps ends only if it is cancelled.
ENDLESS = 10**9


def run_script(source):
    """Runs `source` in a new interpreter, and returns its output. A deadlock fails by the timeout."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def send_interrupt(*_):
    threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()


def interrupt_once():
    """Returns a progress callback that sends SIGINT at its first call, from another thread."""
    calls = iter([send_interrupt])
    return lambda *_: next(calls, lambda: None)()


def test_ctrl_c_stops_a_flows_fit_and_leaves_the_flow_as_it_was():
    flow = nsf.Flow(2)
    with pytest.raises(KeyboardInterrupt):
        flow.fit(TIMES, PATHS, steps=ENDLESS, progress=interrupt_once())
    assert not flow.is_fitted


def test_ctrl_c_stops_a_tables_fit(sales):
    with pytest.raises(KeyboardInterrupt):
        nsf.fit(sales, series="shop", model="direct", steps=ENDLESS, progress=interrupt_once())


def test_a_stopped_fit_resumes_to_the_same_model(sales, tmp_path):
    def stop_training(candidate, step, step_count):
        if candidate.startswith("recurrent"):
            raise InterruptedError

    options = {"series": "shop", "model": "recurrent", "steps": 400}
    with pytest.raises(InterruptedError):
        nsf.fit(sales, **options, checkpoints=tmp_path / "state", progress=stop_training)
    resumed = nsf.fit(sales, **options, checkpoints=tmp_path / "state", resume=True)
    assert resumed.to_bytes() == nsf.fit(sales, **options).to_bytes()


def test_other_threads_run_during_a_call(flow):
    # With this interval a thread loses the GIL only where it releases it.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    events = []
    worker = threading.Thread(target=lambda: events.append(flow.sample(MEAN, 20, samples=100_000, seed=0).shape))
    try:
        worker.start()
        events.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["main", (100_000, 2)]


def test_the_thread_count_changes_no_byte(sales):
    flows = [nsf.Flow(2, threads=count).fit(TIMES, PATHS, steps=20) for count in (None, 1, 3)]
    assert len({flow.to_bytes() for flow in flows}) == 1
    assert len({flow.sample([0, 0], 30, samples=3000, seed=0).tobytes() for flow in flows}) == 1
    assert len({nsf.fit(sales, series="shop", steps=20, threads=count).to_bytes() for count in (1, 3)}) == 1


def test_a_forked_child_gives_its_parents_results():
    output = run_script("""
        import hashlib, multiprocessing, os
        import numpy as np
        environment = dict(os.environ)
        import nsf

        def compute_checksum(_):
            paths = np.random.default_rng(0).normal(size=(64, 40, 64)).cumsum(axis=1)
            # Its batches are large enough for candle to use its own pool.
            latent = nsf.LatentFlow(64).fit(np.arange(40), paths, steps=2)
            samples = latent.sample(np.zeros(8), 1, samples=10_000, seed=0)
            table = {"time": np.arange(40), "y": paths[0, :, 0]}
            forecast = nsf.fit(table).forecast(table, horizon=1)
            return hashlib.sha256(samples.tobytes() + forecast["mean"].tobytes()).hexdigest()

        expected = compute_checksum(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(compute_checksum, range(2)) == [expected] * 2, dict(os.environ) == environment)
    """)
    assert output.split() == ["True", "True"]


def test_no_table_library_is_needed_and_pandas_needs_no_pyarrow():
    output = run_script("""
        import sys
        sys.modules.update(pyarrow=None, polars=None)
        import numpy as np
        import nsf
        table = {"date": np.arange(30).astype("M8[D]"), "id": ["a"] * 30, "y": np.sin(np.arange(30))}
        model = nsf.fit(table)
        print(model.forecast(table, horizon="1d")["time"][0], "pandas" in sys.modules)
        import pandas as pd
        print(model.forecast(pd.DataFrame(table), horizon="1d")["series"][0])
    """)
    assert output.split() == ["1970-01-31", "False", "a"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_models_and_results_pickle(flow, model, sales, tmp_path, duplicate):
    assert_array_equal(duplicate(flow).sample(MEAN, 1, seed=0), flow.sample(MEAN, 1, seed=0))
    assert duplicate(model).forecast(sales, horizon="1d").equals(model.forecast(sales, horizon="1d"))
    assert duplicate(nsf.LatentFlow(2, latent_dim=5)).latent_dim == 5
    sales.to_csv(tmp_path / "sales.csv", index=False)
    result = nsf.backtest(tmp_path / "sales.csv", series="shop", horizon="2d", model="linear")
    assert duplicate(result).forecasts.to_pandas().equals(result.forecasts.to_pandas())


def test_a_saved_flow_keeps_its_scales(flow, tmp_path):
    flow.save(tmp_path / "flow.safetensors")
    assert_array_equal(nsf.load(tmp_path / "flow.safetensors").drift(MEAN), flow.drift(MEAN))


def test_file_errors_are_pythons_own(flow, model, tmp_path):
    for call in (nsf.load, nsf.Flow.load, nsf.Model.load, nsf.fit):
        with pytest.raises(FileNotFoundError):
            call(tmp_path / "absent")
    for value in (flow, model):
        with pytest.raises(OSError, match="is a directory"):
            value.save(tmp_path)
        (tmp_path / "cut").write_bytes(value.to_bytes()[:-9])
        with pytest.raises(nsf.DataError, match="restore it"):
            nsf.load(tmp_path / "cut")


def test_a_warning_points_at_the_callers_line(model, sales):
    with pytest.warns(nsf.NsfWarning, match="outlier") as records:
        model.forecast(sales.assign(units=sales["units"].mask(sales.index == 9, -9999)), horizon="1d")
    assert records[0].filename == __file__


def test_progress_shows_in_a_terminal_only(capsys, monkeypatch):
    nsf.Flow(2).fit(TIMES, PATHS, steps=5)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    nsf.Flow(2).fit(TIMES, PATHS, steps=5)
    assert "100%" in capsys.readouterr().err

"""Times `nsf.Flow` from Python beside the same published flow in jitted JAX, turn about, and prints a Markdown table.

    scripts/python scripts/benchmarks/python_against_jax.py [ROWS...]

The flow has 3 variables and hidden layers of 64. Our time includes the checks of the arguments and the conversions
from and to float64 NumPy arrays, while JAX's inputs are already its own float32 arrays. Each time is the least of
five rounds' medians. Run nothing else meanwhile.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import nsf
import numpy as np

ROW_COUNTS = [1, 100, 10_000]
ROUND_COUNT = 5
ROUND_SECONDS = 0.4
DIM = 3


def measure_milliseconds(call: Callable[[], object]) -> float:
    """Returns the median time of `call`, after a warm-up."""
    call()
    seconds = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while (started := time.perf_counter()) < deadline:
        call()
        seconds.append(time.perf_counter() - started)
    return 1e3 * statistics.median(seconds)


def wait_for_result(call: Callable[[], jax.Array]) -> None:
    """Runs `call` to its end, as JAX dispatches asynchronously."""
    call().block_until_ready()


def main(row_counts: list[int]) -> None:
    """Prints a line for each method and number of rows."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    jax_models = importlib.import_module("jax_models")
    rng = np.random.default_rng(0)
    flow = nsf.Flow(DIM, config="paper").fit(np.linspace(0, 1, 11), rng.normal(size=(100, 11, DIM)), steps=10)
    print(f"JAX is version {jax.__version__}.\n\n| Method | Rows | Ours, ms | JAX, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for name in ("sample", "log_prob"):
        for row_count in row_counts:
            x, y = rng.normal(size=(2, row_count, DIM))
            dt = rng.uniform(0.05, 1, row_count)
            ours = partial(flow.sample, x, dt, seed=0) if name == "sample" else partial(flow.log_prob, y, x, dt)
            theirs = partial(wait_for_result, getattr(jax_models, name)(d=DIM, h=64, n=row_count)[0])
            rounds = [[measure_milliseconds(call) for call in (ours, theirs)] for _ in range(ROUND_COUNT)]
            own_time, other_time = np.min(rounds, axis=0)
            print(f"| `{name}` | {row_count:,} | {own_time:.3g} | {other_time:.3g} | {other_time / own_time:.1f} |")


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or ROW_COUNTS)

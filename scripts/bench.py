"""Times `nsf-bench` and jitted JAX on the same cases, turn about, and prints a Markdown table.

    just bench [CASE...]        the standard cases, or these
    just bench --random SEED    a dozen shapes drawn at random
    just bench --device gpu     both on a GPU, with larger batches too

Each time is the least of three rounds' medians over a second. Run nothing else meanwhile.
"""

import argparse
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

import arithmetic
import jax
import jax_models
import numpy as np

PROGRAM = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[1] / "target"), "release", "nsf-bench")
CASES = [
    *(f"sample:d=3,h=64,n={n}" for n in (1, 100, 10_000, 1_000_000)),
    *(f"log_prob:d=3,h=64,n={n}" for n in (100, 10_000)),
    "train_nll:d=3,h=64,n=256",
    "train_flow:d=3,h=64,n=256",
    "sde_sample:d=4,h=128,n=100,steps=100",
    "sde_train:d=4,h=128,n=64,steps=100",
    "latent_forecast:d=8,h=64,obs=50,n=100,steps=297",
    "latent_train:d=8,h=64,obs=50,n=16,steps=200",
]
GPU_CASES = [
    "train_nll:d=3,h=64,n=16384",
    "train_flow:d=3,h=64,n=4096",
    "sde_sample:d=4,h=128,n=10000,steps=100",
    "latent_train:d=8,h=64,obs=50,n=256,steps=200",
]


def parse(case):
    kind, sizes = case.split(":")
    return kind, {key: int(size) for key, size in (pair.split("=") for pair in sizes.split(","))}


def random_cases(seed, count=12, most_flops=2e10):
    """Sizes are log-uniform. A case too large to time in seconds is drawn again."""
    rng, cases = random.Random(seed), []
    ranges = {"d": (1, 64), "h": (16, 512), "n": (1, 1e6), "obs": (1, 64), "steps": (10, 300)}
    kinds = dict(map(parse, CASES))
    while len(cases) < count:
        kind = list(kinds)[len(cases) % len(kinds)]
        sizes = {key: round(np.exp(rng.uniform(*np.log(ranges[key])))) for key in kinds[kind]}
        if getattr(arithmetic, kind)(**sizes) * (jax_models.TRAINING_STEPS if "train" in kind else 1) <= most_flops:
            cases.append(f"{kind}:" + ",".join(f"{key}={size}" for key, size in sizes.items()))
    return cases


def ours(case, device):
    command = [PROGRAM, "--device", device, case]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[1])


def theirs(call, units):
    jax.block_until_ready(call())
    times = []
    while len(times) < 3 or sum(times) < 1:
        started = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times) / units


def gemm_rate(side=2048):
    """FLOPs a millisecond in one large product, by the faster of NumPy and JAX."""
    matrices = jax_models.fresh(side, side), np.asarray(jax_models.fresh(side, side))
    return 2 * side**3 / min(theirs(lambda: matrix @ matrix, 1) for matrix in matrices)


def main(cases, device, round_count):
    # JAX would otherwise take most of a GPU's memory, which ours shares.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_platforms", "cuda" if device == "gpu" else "cpu")
    rate, ratios = gemm_rate(), []
    print(f"JAX is version {jax.__version__} on {jax.devices()[0].device_kind}, and a large matrix product runs at {rate / 1e6:.0f} GFLOP/s.\n")
    print("| Case | Ours, ms | JAX, ms | Ratio | Our share of that rate | JAX's |\n|---|--:|--:|--:|--:|--:|")
    for case in cases:
        kind, sizes = parse(case)
        work, least = getattr(jax_models, kind)(**sizes), getattr(arithmetic, kind)(**sizes) / rate
        own, other = map(min, zip(*((ours(case, device), theirs(*work)) for _ in range(round_count))))
        ratios.append(other / own)
        print(f"| `{case}` | {own:.3g} | {other:.3g} | {ratios[-1]:.1f} | {least / own:.0%} | {least / other:.0%} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.1f} | | |")
    for case in (case for case in cases if case.startswith("sde_sample") and device == "cpu"):
        import solver_libraries

        libraries = solver_libraries.by_diffrax, solver_libraries.by_torchsde
        times = [theirs(*library(**parse(case)[1])) for library in libraries]
        print("\n`{}` takes {:.0f} ms in diffrax and {:.0f} ms in torchsde.".format(case, *times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--random", type=int, metavar="SEED")
    options = parser.parse_args()
    cases = options.cases or CASES + (GPU_CASES if options.device == "gpu" else [])
    main(cases if options.random is None else random_cases(options.random), options.device, options.rounds)

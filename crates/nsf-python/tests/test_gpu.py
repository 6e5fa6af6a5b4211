"""A flow on a GPU against the same flow on the CPU."""

import os

import numpy as np
import pytest

import nsf


@pytest.mark.skipif("NSF_TEST_GPU" not in os.environ, reason="needs a GPU adapter")
def test_a_flow_trains_and_samples_on_a_gpu_as_on_the_cpu() -> None:
    times = np.linspace(0, 1, 6)
    paths = np.random.default_rng(0).normal(size=(30, 6, 1)).cumsum(axis=1)
    config = {"flow_loss": {"uniform_weight": 0}, "pairs": {"batch": 8}}
    samples = {
        device: nsf.Flow(dim=1, config=config, device=device)
        .fit(times, paths, steps=3)
        .sample(paths[:, 0], 0.4, seed=0)
        for device in ("cpu", "gpu")
    }
    np.testing.assert_allclose(samples["gpu"], samples["cpu"], atol=1e-4)
    assert not np.array_equal(samples["gpu"], samples["cpu"]), "the two backends round differently"

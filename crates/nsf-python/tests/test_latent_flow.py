"""`LatentFlow` against the Kalman filter of a noisy Ornstein–Uhlenbeck process."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nsf
from processes import MEAN, SIGMA, compute_moments, simulate_ornstein_uhlenbeck

TIMES = np.arange(12) * 0.1
NOISE_DEVIATION = 0.3 * SIGMA


def observe_paths(path_count, seed):
    rng = np.random.default_rng(seed + 100)
    paths = rng.normal(simulate_ornstein_uhlenbeck(TIMES, path_count, seed), NOISE_DEVIATION)
    return np.where(rng.random(paths.shape) < 0.2, np.nan, paths)


def run_kalman_filter(paths):
    """Returns the state's mean and variance at the last time, and each path's log-likelihood."""
    mean = MEAN
    variance = SIGMA**2 / 2
    log_likelihood = 0
    for values in paths.swapaxes(0, 1):
        mean, deviation = compute_moments(mean, 0.1)
        variance = variance * np.exp(-0.2) + deviation**2
        total = variance + NOISE_DEVIATION**2
        log_likelihood += np.nansum(-((values - mean) ** 2) / total / 2 - np.log(2 * np.pi * total) / 2, axis=1)
        gain = np.where(np.isnan(values), 0, variance / total)
        mean = mean + gain * np.nan_to_num(values - mean)
        variance = variance * (1 - gain)
    return mean, variance, log_likelihood


@pytest.fixture(scope="module")
def latent_flow():
    config = {"encoder": {"width": 32}, "decoder": {"hidden": []}, "flow": {"network": {"trunk": [32, 32]}}}
    return nsf.LatentFlow(2, latent_dim=3, config=config).fit(TIMES, observe_paths(2000, seed=0), steps=1000)


def test_forecasts_are_near_the_kalman_filters(latent_flow):
    paths = observe_paths(100, seed=1)
    mean, variance, _ = run_kalman_filter(paths)
    mean, deviation = compute_moments(mean, 0.4)
    deviation = np.sqrt(variance * np.exp(-0.8) + deviation**2 + NOISE_DEVIATION**2)
    samples = latent_flow.forecast(TIMES, paths, [TIMES[-1] + 0.4], samples=500, seed=0)[:, :, 0]
    assert np.sqrt(np.mean(((samples.mean(axis=0) - mean) / deviation) ** 2)) < 0.25
    assert_allclose(np.mean(samples.std(axis=0) / deviation), 1, atol=0.12)


def test_the_elbo_is_below_the_likelihood_in_the_datas_units(latent_flow):
    paths = observe_paths(100, seed=1)
    shortfall = np.mean(run_kalman_filter(paths)[2] - latent_flow.elbo(TIMES, paths, samples=4)) / len(TIMES)
    assert 0 < shortfall < 1.5


def test_encoding_sampling_and_decoding_agree_with_a_forecast(latent_flow):
    path = observe_paths(1, seed=2)[0]
    states = latent_flow.sample(latent_flow.encode(TIMES, path, samples=4000, seed=0), 0.4, seed=1)
    decoded = (latent_flow.decode(states, noise=True, seed=2) - MEAN) / SIGMA
    forecast = (latent_flow.forecast(TIMES, path, [TIMES[-1] + 0.4], samples=4000, seed=3)[:, 0] - MEAN) / SIGMA
    assert_allclose(decoded.mean(axis=0), forecast.mean(axis=0), atol=0.06)
    assert_allclose(decoded.std(axis=0), forecast.std(axis=0), atol=0.06)


def test_latent_bridges_end_at_their_state(latent_flow):
    start = latent_flow.encode(TIMES, observe_paths(1, seed=2)[0], samples=5, seed=0)
    end = latent_flow.sample(start, 0.5, seed=0)
    assert_array_equal(latent_flow.sample_bridge(start, end, 0.5, [0.25, 0.5], seed=0)[:, 1], end)


def test_observations_passed_as_states_are_refused(latent_flow):
    with pytest.raises(nsf.UsageError, match="`encode`"):
        latent_flow.sample(MEAN, 0.1)


def test_a_latent_model_of_the_first_release_opens():
    flow = nsf.load(Path(__file__).parents[2] / "nsf-core/tests/format-1/latent-nsf.safetensors")
    assert isinstance(flow, nsf.LatentFlow)
    assert flow.forecast([0, 0.1], np.zeros((2, flow.dim)), [0.5], samples=3).shape == (3, 1, flow.dim)

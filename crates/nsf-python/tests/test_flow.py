"""`Flow` against the closed forms of an Ornstein–Uhlenbeck process."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nsf
from processes import MEAN, SIGMA, compute_bridge_moments, compute_log_prob, compute_moments

START = MEAN + SIGMA * [0.7, -0.7]


def assert_moments(samples, mean, deviation):
    assert_allclose((samples.mean(axis=0) - mean) / deviation, 0, atol=0.15)
    assert_allclose(samples.std(axis=0) / deviation, 1, atol=0.08)


@pytest.mark.parametrize("dt", [0.03, 0.1, 0.7, 2.0, 9.0])
def test_samples_have_the_true_moments(flow, dt):
    assert_moments(flow.sample(START, dt, samples=5000, seed=0), *compute_moments(START, dt))


def test_each_row_takes_its_own_time_step(flow):
    time_steps = np.array([0.0, 0.2, 5.0])
    samples = flow.sample(START, time_steps, samples=5000, seed=0)
    assert_array_equal(samples[:, 0], np.tile(START, (5000, 1)))
    for row in (1, 2):
        assert_moments(samples[:, row], *compute_moments(START, time_steps[row]))


@pytest.mark.parametrize("dt", [0.1, 1.0])
def test_log_prob_is_near_the_true_density(flow, dt):
    y = np.random.default_rng(1).normal(*compute_moments(START, dt), size=(4000, 2))
    divergence = np.mean(compute_log_prob(y, START, dt) - flow.log_prob(y, START, dt))
    assert -0.01 < divergence < 0.03


def test_the_density_integrates_to_one_in_the_datas_units(flow):
    axis = np.linspace(-4, 4, 161)
    grid = MEAN + SIGMA * np.stack(np.meshgrid(axis, axis), axis=-1)
    assert_allclose(np.exp(flow.log_prob(grid, START, 0.5)).sum() * np.prod(0.05 * SIGMA), 1, atol=1e-3)


def test_log_prob_beyond_max_dt_is_an_estimate_with_a_warning(flow):
    y = np.random.default_rng(1).normal(*compute_moments(START, 5.0), size=(200, 2))
    with pytest.warns(nsf.NsfWarning, match="estimate") as records:
        estimates = flow.log_prob(y, START, 5.0)
    assert records[0].filename == __file__
    assert abs(np.mean(estimates - compute_log_prob(y, START, 5.0))) < 0.05


def test_paths_have_the_true_autocorrelation(flow):
    paths = flow.sample_paths(START, [0, 3, 3.5], samples=5000, seed=0)
    assert_array_equal(paths[0, 0], START)
    assert_moments(paths[:, 2], *compute_moments(START, 3.5))
    assert_allclose(np.corrcoef(paths[:, 1, 0], paths[:, 2, 0])[0, 1], np.exp(-0.5), atol=0.05)


def test_bridges_have_the_true_moments_and_ends(flow):
    end = MEAN + SIGMA * [0.7, 0.7]
    times = [0, 0.1, 0.5, 0.9, 1]
    bridges = flow.sample_bridge(START, end, 1, times, samples=2000, seed=0)
    assert_array_equal(bridges[5, [0, -1]], [START, end])
    for index in (1, 2, 3):
        assert_moments(bridges[:, index], *compute_bridge_moments(START, end, 1, times[index]))


def test_drift_and_diffusion_are_the_sdes(flow):
    states = MEAN + SIGMA * np.array([[-0.7, 0.7], [0, 0], [0.7, 0.3]])
    assert_allclose(flow.drift(states) / SIGMA, (MEAN - states) / SIGMA, atol=0.15)
    assert_allclose(flow.diffusion(states) / SIGMA, 1, atol=0.04)
    assert_allclose(flow.diffusion_matrix(START) / np.outer(SIGMA, SIGMA), np.eye(2), atol=0.08)


def test_a_time_dependent_flow_learns_a_drift_that_changes_sign():
    times = 1e9 + np.arange(21.0)
    steps = np.where(times[:-1] < 1e9 + 10, 1, -1) + 0.3 * np.random.default_rng(0).normal(size=(300, 20))
    paths = np.cumsum(np.insert(steps, 0, np.linspace(-20, 20, 300), axis=1), axis=1)
    flow = nsf.Flow(1, time_dependent=True).fit(times, paths, steps=800)
    assert_allclose(flow.drift([0.0], t=1e9 + np.array([3, 15]), dt=1)[:, 0], [1, -1], atol=0.2)
    with pytest.raises(nsf.UsageError, match="`t`"):
        flow.sample([0.0], 1)


def test_the_paper_preset_has_the_published_network_and_learns():
    paths = np.random.default_rng(0).normal(size=(200, 10, 2)).cumsum(axis=1)
    flow = nsf.Flow(2, config={"preset": "paper", "flow_loss": {"triples": 4}}).fit(np.arange(10), paths, steps=100)
    assert flow.config["flow"]["network"]["trunk"] == [64, 64]
    assert flow.config["flow_loss"]["bridge_updates"] == 5
    assert flow.report.losses[-10:].mean() < flow.report.losses[:10].mean()


@pytest.mark.parametrize("method", ["nsf", "nsf-paper"])
def test_an_experiments_weights_open(program_directory, tmp_path, method):
    command = [program_directory / "synthetic-sde", "--profile", "smoke", "--out", tmp_path]
    jobs = map(str.split, subprocess.check_output([*command, "--list-jobs"], text=True).splitlines())
    index = next(job[0] for job in jobs if job[1:3] == [method, "ou"])
    subprocess.run([*command, "--job", index], check=True)
    path = tmp_path / "jobs" / f"{method}-ou-seed0" / "weights.safetensors"
    flow = nsf.load(path)
    assert flow.config["flow"]["network"]["form"] == ("paper" if method == "nsf-paper" else "shaped")
    axis = np.linspace(-10, 10, 201)
    densities = np.exp(flow.log_prob(np.stack(np.meshgrid(axis, axis), axis=-1), [0, 0], 0.5))
    assert_allclose(densities.sum() * 0.01, 1, atol=0.01)
    with pytest.raises(nsf.DataError, match="nsf.load"):
        nsf.LatentFlow.load(path)

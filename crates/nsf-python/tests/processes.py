"""An Ornstein–Uhlenbeck process with closed forms: dx = (MEAN − x) dt + SIGMA dW, far from unit scale."""

import numpy as np

MEAN = np.array([1e6, -0.02])
SIGMA = np.array([30.0, 0.001])


def compute_moments(x, dt):
    """Returns the mean and the standard deviation of the state `dt` after `x`."""
    return MEAN + (x - MEAN) * np.exp(-dt), SIGMA * np.sqrt((1 - np.exp(-2 * dt)) / 2)


def compute_log_prob(y, x, dt):
    mean, deviation = compute_moments(x, dt)
    return (-(((y - mean) / deviation) ** 2) / 2 - np.log(deviation * np.sqrt(2 * np.pi))).sum(axis=-1)


def compute_bridge_moments(x, y, dt, time):
    """Returns the mean and the standard deviation at `time` of a path from `x` that is at `y` after `dt`."""
    mean = MEAN + ((x - MEAN) * np.sinh(dt - time) + (y - MEAN) * np.sinh(time)) / np.sinh(dt)
    return mean, SIGMA * np.sqrt(np.sinh(time) * np.sinh(dt - time) / np.sinh(dt))


def simulate_ornstein_uhlenbeck(times, path_count, seed):
    """Returns stationary paths, (path_count, time_count, 2)."""
    rng = np.random.default_rng(seed)
    states = [np.tile(MEAN, (path_count, 1))]
    for dt in np.diff(times, prepend=-np.inf):
        states.append(rng.normal(*compute_moments(states[-1], dt)))
    return np.stack(states[1:], axis=1)

"""Array arguments in other forms give the result of clean ones, or an error that names the cause."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from numpy.testing import assert_array_equal

import nsf
from processes import MEAN

STATES = np.array([[1e6, 0.0], [1e6 + 8, 0.0], [1e6 - 8, 0.0]])
TIMES = np.arange(12.0)
PATHS = np.random.default_rng(0).normal(size=(5, 12, 2)).cumsum(axis=1)


@pytest.mark.parametrize(
    "states",
    [
        STATES.tolist(),
        STATES.astype(np.float32),
        STATES.astype(np.int64),
        STATES.astype(">f8"),
        np.asfortranarray(STATES),
        np.repeat(STATES, 2, axis=0)[::2],
        np.frombuffer(b"\0" + STATES.tobytes(), offset=1).reshape(3, 2),
        np.ma.masked_invalid(STATES),
    ],
)
def test_any_layout_of_states_gives_the_same_samples(flow, states):
    assert_array_equal(flow.sample(states, 0.5, seed=0), flow.sample(STATES, 0.5, seed=0))


@pytest.mark.parametrize("dt", [[0.5], [0.5] * 3, [[0.5]] * 3, np.float32(0.5)])
def test_any_layout_of_time_steps_gives_the_same_densities(flow, dt):
    np.testing.assert_allclose(flow.log_prob(STATES, MEAN, dt), flow.log_prob(STATES, MEAN, 0.5), rtol=1e-4)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(numpy_strategies.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3), st.none() | st.integers(1, 3))
def test_results_have_the_leading_axes_of_their_arguments(flow, shape, samples):
    x = np.broadcast_to(MEAN, (*shape, 2))
    leading = shape if samples is None else (samples, *shape)
    assert flow.sample(x, np.ones(shape), samples=samples).shape == (*leading, 2)
    assert flow.sample_paths(x, [0.1, 1, 3], samples=samples).shape == (*leading, 3, 2)
    assert flow.sample_bridge(MEAN, x, 1, [0.5], samples=samples).shape == (*leading, 1, 2)
    assert flow.log_prob(x, MEAN, 1).shape == shape
    assert flow.drift(x).shape == x.shape


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda flow: flow.sample(STATES.T, 1), r"`x` has shape \(2, 3\)"),
        (lambda flow: flow.sample(STATES, [1, 2]), "`dt` has the leading shape"),
        (lambda flow: flow.sample(STATES, [1, -2, 1]), "`dt` has -2 at index 1"),
        (lambda flow: flow.sample(STATES, np.nan), "`dt` has NaN"),
        (lambda flow: flow.sample(STATES, 1e30), "`dt` has"),
        (lambda flow: flow.sample([MEAN, [0, np.inf]], 1), "`x` has inf in row 1"),
        (lambda flow: flow.sample([1e300, 0], 1), "not finite"),
        (lambda flow: flow.sample([[1, 2], [3]], 1), "rectangular"),
        (lambda flow: flow.sample(MEAN, 1, samples=0), "`samples` is 0"),
        (lambda flow: flow.sample(MEAN, 1, seed=-1), "`seed` is -1"),
        (lambda flow: flow.log_prob(MEAN, MEAN, 0), "no density"),
        (lambda flow: flow.log_prob([np.nan, 0], MEAN, 1), "`y` has NaN"),
        (lambda flow: flow.sample_paths(MEAN, [1, 0.5]), "times must increase"),
        (lambda flow: flow.sample_paths(MEAN, []), "`times` is empty"),
        (lambda flow: flow.sample_paths(MEAN, np.arange(1e4), samples=10**6), "limit"),
        (lambda flow: flow.sample_bridge(MEAN, MEAN, 1, [2]), "between 0 and `dt`"),
        (lambda flow: flow.sample_bridge(MEAN, MEAN, 50, [2]), "larger `max_dt`"),
        (lambda flow: flow.drift(MEAN, dt=0), "`dt` is 0"),
        (lambda _: nsf.Flow(0), "`dim` is 0"),
        (lambda _: nsf.Flow(300), "256"),
        (lambda _: nsf.Flow(2, max_dt=-1), "`max_dt` is -1"),
        (lambda _: nsf.Flow(2, config="best"), "presets"),
        (lambda _: nsf.Flow(2, config={"flow": {"width": 3}}), "unknown field `width`"),
        (lambda _: nsf.Flow(2, device="abacus"), "no device abacus"),
        (lambda _: nsf.Flow(2, threads=0), "`threads` is 0"),
        (lambda _: nsf.Flow(2).fit(TIMES, PATHS.swapaxes(0, 1)), "swapaxes"),
        (lambda _: nsf.Flow(3).fit(TIMES, PATHS), "dim=3"),
        (lambda _: nsf.Flow(2).fit(TIMES[::-1], PATHS), "times must increase"),
        (lambda _: nsf.Flow(2).fit(TIMES, np.where(PATHS > 2, np.nan, PATHS)), "latent flow"),
        (lambda _: nsf.Flow(2).fit(TIMES, PATHS * [1, 0]), "variable 1"),
        (lambda _: nsf.Flow(2).fit(TIMES[:1], PATHS[:, :1]), "two times"),
        (lambda _: nsf.Flow(2).fit(TIMES, PATHS[:0]), "two times"),
        (lambda _: nsf.Flow(2).fit(TIMES, PATHS, train={"rate": 1}), "unknown field `rate`"),
    ],
)
def test_a_bad_argument_is_named(flow, call, expected):
    with pytest.raises(nsf.UsageError, match=expected):
        call(flow)


@pytest.mark.parametrize("states", [STATES.astype(complex), STATES.astype(str), None])
def test_states_that_are_no_real_numbers_are_a_type_error(flow, states):
    with pytest.raises(TypeError, match="`x` has the dtype"):
        flow.sample(states, 1)


@pytest.mark.parametrize(
    ("times", "paths"),
    [([TIMES] * 5, list(PATHS)), (np.tile(TIMES, (5, 1)), PATHS), (range(12), PATHS.tolist()), (4 * TIMES, PATHS)],
)
def test_any_layout_of_paths_gives_the_same_training(times, paths):
    expected = nsf.Flow(2).fit(TIMES, PATHS, steps=3).report.losses
    assert_array_equal(nsf.Flow(2).fit(times, paths, steps=3).report.losses, expected)


def test_paths_may_differ_in_length():
    lengths = [1, 2, 5, 12, 7]
    flow = nsf.Flow(2).fit([TIMES[:n] for n in lengths], [PATHS[i, :n] for i, n in enumerate(lengths)], steps=3)
    assert flow.max_dt == 11


def test_only_a_seed_repeats_samples(flow):
    assert not np.array_equal(flow.sample(MEAN, 1), flow.sample(MEAN, 1))
    first, second = (flow.sample(MEAN, 1, seed=np.random.default_rng(0)) for _ in range(2))
    assert_array_equal(first, second)


def test_an_untrained_flow_warns():
    with pytest.warns(nsf.NsfWarning, match="not fitted") as records:
        nsf.Flow(2).sample([0, 0], 1)
    assert records[0].filename == __file__

"""A Neural Stochastic Flow on exactly observed states."""

from nsf._array.base import BaseFlow, Config
from nsf._runtime import Runtime, convert_integer


class Flow(BaseFlow):
    """The transition distribution of an SDE, learned from its paths. One pass samples any time step up to `max_dt`.

    A state argument has shape (..., dim). The leading axes of all arguments are the same, except that one with a
    single row serves all rows. Results are float64, in the data's units. A `seed` is an integer or a NumPy generator;
    without one, each call gives new samples. A flow pickles, and threads may share it.

    Args:
        dim: The number of variables, from 1 to 256.
        config: "default" for this project's version, "paper" for the published one, or a dict of settings that
            replace the default's. Its key "preset" may name "paper" instead. `Flow.config` shows all settings.
        max_dt: The longest time step of one pass. By default it is the longest path's span, or 128 median time steps
            if that is less.
        time_dependent: Whether the dynamics depend on the time. Each method then needs `t`, the time of `x`.
        device: Where the flow runs.
        threads: The number of threads, by default one for each core. It does not change the results.
    """

    _IS_LATENT = False

    def __init__(
        self,
        dim: int,
        *,
        config: Config = "default",
        max_dt: float | None = None,
        time_dependent: bool = False,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        spec = {"dim": convert_integer("dim", dim), "max_dt": max_dt, "time_dependent": time_dependent}
        self._create(spec, config, Runtime(device, threads))

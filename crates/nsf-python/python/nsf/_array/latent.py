"""A Latent Neural Stochastic Flow, for noisy or partial observations."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from nsf._array.base import BaseFlow, Config
from nsf._array.shapes import Array, Batch, convert_array, convert_paths, convert_times
from nsf._errors import UsageError
from nsf._runtime import Runtime, Seed, convert_integer, convert_seed


@dataclass(frozen=True)
class Sampling:
    sample_count: int
    seed: int


class LatentFlow(BaseFlow):
    """A state-space model whose hidden state moves by a flow. Observations may be noisy, and NaN is a missing one.

    `forecast` and `elbo` work on observations. The methods that it shares with `Flow`, from `sample` to `diffusion`,
    work on latent states, (..., latent_dim): `encode` gives those, and `decode` turns them into observations.

    Args:
        dim: The number of observed variables.
        latent_dim: The size of the latent state, from 1 to 256.
        config: As for `Flow`.
        max_dt: The longest time step of one pass. By default it is the longest path's span, or 32 median time steps
            if that is less.
        time_dependent: Whether the dynamics depend on the time.
        device: Where the flow runs.
        threads: The number of threads, by default one for each core. It does not change the results.
    """

    _IS_LATENT = True

    def __init__(
        self,
        dim: int,
        *,
        latent_dim: int = 8,
        config: Config = "default",
        max_dt: float | None = None,
        time_dependent: bool = False,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        spec = {
            "dim": convert_integer("dim", dim),
            "latent_dim": convert_integer("latent_dim", latent_dim),
            "max_dt": max_dt,
            "time_dependent": time_dependent,
        }
        self._create(spec, config, Runtime(device, threads))

    @property
    def latent_dim(self) -> int:
        """The size of the latent state."""
        return self._state_dim

    def forecast(
        self,
        times: ArrayLike | Sequence[ArrayLike],
        paths: ArrayLike | Sequence[ArrayLike],
        at: ArrayLike,
        *,
        samples: int = 100,
        noise: bool = True,
        seed: Seed = None,
    ) -> Array:
        """Samples how observed paths go on.

        Args:
            times: The times so far, as `fit` takes them.
            paths: The observations so far, as `fit` takes them.
            at: Increasing times on the same clock, none before the end of a path.
            samples: The continuations of each path.
            noise: Whether they have the observation noise.
            seed: The seed.

        Returns:
            (samples, path_count, len(at), dim), without the second axis for a single path.
        """
        histories = convert_paths(self.dim, times, paths)
        later_times = convert_times("at", at)
        values = self._core.forecast(histories, later_times, bool(noise), self._create_sampling(samples, seed))
        return values.reshape(*histories.shape, samples, len(later_times), self.dim).swapaxes(0, -3)

    def encode(
        self,
        times: ArrayLike | Sequence[ArrayLike],
        paths: ArrayLike | Sequence[ArrayLike],
        *,
        samples: int = 100,
        seed: Seed = None,
    ) -> Array:
        """Samples the latent state at the last time of each observed path.

        Returns:
            (samples, path_count, latent_dim), without the second axis for a single path.
        """
        histories = convert_paths(self.dim, times, paths)
        values = self._core.encode(histories, self._create_sampling(samples, seed))
        return values.reshape(*histories.shape, samples, self.latent_dim).swapaxes(0, -2)

    def decode(self, x: ArrayLike, *, noise: bool = False, seed: Seed = None) -> Array:
        """Returns the observations of the latent states `x`, (..., dim): their means, or with `noise` samples."""
        batch = self._create_batch(x, None)
        return self._core.decode(batch, convert_seed(seed) if noise else None).reshape(*batch.shape, self.dim)

    def elbo(
        self,
        times: ArrayLike | Sequence[ArrayLike],
        paths: ArrayLike | Sequence[ArrayLike],
        *,
        samples: int = 16,
        seed: Seed = 0,
    ) -> Array:
        """Returns a lower bound on the log-likelihood of each observed path, as the mean of `samples` estimates."""
        observed = convert_paths(self.dim, times, paths)
        return self._core.estimate_elbo(observed, self._create_sampling(samples, seed)).reshape(observed.shape)

    def _create_sampling(self, samples: int, seed: Seed) -> Sampling:
        self._warn_if_untrained(stack_level=3)
        return Sampling(convert_integer("samples", samples), convert_seed(seed))

    def _create_batch(self, x: ArrayLike, t: ArrayLike | None) -> Batch:
        states = convert_array("x", x)
        if states.shape[-1:] == (self.dim,) != (self.latent_dim,):
            raise UsageError(
                f"`x` has shape {states.shape}, but must be latent states, (..., {self.latent_dim}); "
                "get those from `encode`, or use `forecast` on observations"
            )
        self._warn_if_untrained(stack_level=3)
        return Batch(self.latent_dim, states, t)

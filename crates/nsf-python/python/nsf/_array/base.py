"""What `Flow` and `LatentFlow` share: training, files, and the transition distribution of their state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsf import _core
from nsf._array.shapes import Array, Batch, convert_number, convert_paths, convert_times
from nsf._errors import DataError, UsageError, emit_warnings
from nsf._progress import Progress, open_progress
from nsf._runtime import FilePath, Runtime, Seed, convert_optional_count, convert_seed, serialize_settings

Config: TypeAlias = Literal["default", "paper"] | Mapping[str, Any]


@dataclass(frozen=True)
class TrainingArguments:
    steps: int | None
    seed: int
    overrides: str


@dataclass(frozen=True, eq=False)
class TrainingReport:
    """How a fit went. Its losses are in standardised units.

    Attributes:
        steps: The steps at which the losses were recorded.
        losses: The mean training loss since the step before.
        validation_losses: The loss on held-out rows, or NaN where it was not evaluated.
        best_step: The step whose weights were kept, if there was a validation.
        skipped_step_count: The steps that were skipped, as their loss or gradient was not finite.
    """

    steps: NDArray[np.int64]
    losses: Array
    validation_losses: Array
    best_step: int | None
    skipped_step_count: int


def _parse_report(text: str) -> TrainingReport:
    report = json.loads(text)
    return TrainingReport(
        steps=np.array([point["step"] for point in report["curve"]], np.int64),
        losses=np.array([point["loss"] for point in report["curve"]], np.float64),
        validation_losses=np.array([point["validation"] for point in report["curve"]], np.float64),
        best_step=report["best"][0] if report["best"] else None,
        skipped_step_count=report["skipped"],
    )


class BaseFlow:
    """A model whose state has a learned transition distribution.

    A state argument has shape (..., state size). The leading axes of all arguments are the same, except that one with
    a single row serves all rows. Results are float64, in the data's units. `t`, the time of `x`, is needed only by a
    time-dependent flow. A `seed` is an integer or a NumPy generator; without one, each call gives new samples.

    Attributes:
        report: How the last `fit` went, if this object has run one.
    """

    _IS_LATENT: ClassVar[bool]
    report: TrainingReport | None

    def _create(self, spec: dict[str, Any], config: Config, runtime: Runtime) -> None:
        overrides = dict(config) if isinstance(config, Mapping) else {"preset": config}
        preset = overrides.pop("preset", "default")
        if preset not in ("default", "paper"):
            raise UsageError(f'`config` names the preset {preset!r}, but the presets are "default" and "paper"')
        text = serialize_settings({**spec, "preset": preset, "overrides": overrides})
        self._attach(_core.ArrayModel(text, runtime.create_execution()), runtime)

    def _attach(self, core: _core.ArrayModel, runtime: Runtime) -> None:
        self._core = core
        self._runtime = runtime
        self._state_dim = core.get_latent_dim() or core.get_dim()
        self.report = None

    @classmethod
    def _wrap(cls, core: _core.ArrayModel, runtime: Runtime) -> Self:
        if (core.get_latent_dim() is not None) != cls._IS_LATENT:
            raise DataError(f"the file holds another kind of flow than {cls.__name__}; open it with nsf.load")
        flow = cls.__new__(cls)
        flow._attach(core, runtime)
        return flow

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_core": self.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        core = _core.ArrayModel.from_bytes(state["_core"], state["_runtime"].create_execution())
        vars(self).update(state, _core=core)

    def __repr__(self) -> str:
        latent = f", latent_dim={self._state_dim}" if self._IS_LATENT else ""
        status = f"fitted, max_dt={self.max_dt:g}" if self.is_fitted else "not fitted"
        return f"<nsf.{type(self).__name__} dim={self.dim}{latent}, {status}>"

    @classmethod
    def load(cls, path: FilePath, *, device: str = "cpu", threads: int | None = None) -> Self:
        """Opens a file that `save` wrote, or an experiment's `weights.safetensors`.

        An experiment's model works in the units that it was trained in, which are standardised.
        """
        # A file that cannot be opened raises its own `OSError`.
        Path(path).open("rb").close()
        runtime = Runtime(device, threads)
        return cls._wrap(_core.ArrayModel.load(path, runtime.create_execution()), runtime)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Returns the flow whose file has the contents `data`."""
        runtime = Runtime()
        return cls._wrap(_core.ArrayModel.from_bytes(data, runtime.create_execution()), runtime)

    def save(self, path: FilePath) -> None:
        """Writes the settings, the scales and the weights as one safetensors file, atomically."""
        self._core.save(path)

    def to_bytes(self) -> bytes:
        """Returns the contents of the flow's file."""
        return self._core.to_bytes()

    @property
    def dim(self) -> int:
        """The number of observed variables."""
        return self._core.get_dim()

    @property
    def max_dt(self) -> float:
        """The longest time step that one pass covers."""
        return self._core.get_max_dt()

    @property
    def is_fitted(self) -> bool:
        """Whether the flow has been trained."""
        return self._core.is_fitted()

    @property
    def config(self) -> dict[str, Any]:
        """The settings of the networks and the losses, as the parameter `config` takes them."""
        config: dict[str, Any] = json.loads(self._core.serialize_config())
        return config

    def fit(
        self,
        times: ArrayLike | Sequence[ArrayLike],
        paths: ArrayLike | Sequence[ArrayLike],
        *,
        steps: int | None = None,
        seed: Seed = 0,
        train: Mapping[str, Any] | None = None,
        progress: Progress = None,
    ) -> Self:
        """Trains the flow from new weights, and returns it. Ctrl-C stops it, and leaves the flow as it was.

        Args:
            times: Increasing times: (time_count,) for all paths, (path_count, time_count), or a list of arrays.
            paths: (path_count, time_count, dim), one path of (time_count, dim), or a list of paths of any lengths.
                With dim=1 the last axis may be left out. Only a `LatentFlow` takes NaN, as a missing value.
            steps: The number of training steps. By default more rows get more.
            seed: The seed.
            train: Settings of the optimiser, such as {"learning_rate": 1e-3}.
            progress: Whether to show progress, or a function of (name, step, step_count).
                By default it shows in a terminal and in a notebook.
        """
        observed = convert_paths(self.dim, times, paths)
        training = TrainingArguments(
            convert_optional_count("steps", steps), convert_seed(seed), serialize_settings(dict(train or {}))
        )
        with open_progress(progress) as callback:
            result = self._core.fit(observed, training, callback)
        self._core = result["model"]
        self.report = _parse_report(result["report"])
        return self

    def sample(
        self, x: ArrayLike, dt: ArrayLike, *, samples: int | None = None, seed: Seed = None, t: ArrayLike | None = None
    ) -> Array:
        """Samples the state `dt` after `x`, with no solver: one pass for each `max_dt`.

        Args:
            x: The states, (..., state size).
            dt: A time step of at least 0, or one for each state.
            samples: If given, the result has a first axis of so many samples.
            seed: The seed.
            t: The time of `x`.

        Returns:
            (..., state size)
        """
        batch = self._create_batch(x, t)
        time_steps = batch.add_numbers("dt", dt)
        batch.add_sample_axis(samples)
        values = self._core.sample(batch, batch.repeat_rows(time_steps, 1), convert_seed(seed))
        return values.reshape(*batch.shape, self._state_dim)

    def log_prob(self, y: ArrayLike, x: ArrayLike, dt: ArrayLike, *, t: ArrayLike | None = None) -> Array:
        """Returns log p(y | x; dt) for each row, (...,), in nats.

        It is exact up to `max_dt`. Beyond that it is a Monte Carlo estimate, and a warning says so.
        """
        batch = self._create_batch(x, t)
        ends = batch.add_states("y", y)
        time_steps = batch.add_numbers("dt", dt)
        return self._core.compute_log_prob(batch, time_steps, ends).reshape(batch.shape)

    def sample_paths(
        self, x: ArrayLike, times: ArrayLike, *, samples: int | None = None, seed: Seed = None, t: float | None = None
    ) -> Array:
        """Samples a path from each state `x`, at the increasing `times` after it. At time 0 a path is `x`.

        Returns:
            (..., time_count, state size), after a first axis of `samples` if that is given.
        """
        batch = self._create_batch(x, t)
        elapsed = convert_times("times", times)
        batch.add_sample_axis(samples)
        values = self._core.sample_paths(batch, elapsed, convert_seed(seed))
        return values.reshape(*batch.shape, len(elapsed), self._state_dim)

    def sample_bridge(
        self,
        x: ArrayLike,
        y: ArrayLike,
        dt: float,
        times: ArrayLike,
        *,
        samples: int | None = None,
        seed: Seed = None,
        t: float | None = None,
    ) -> Array:
        """Samples a path from each state `x` that is at `y` after `dt`, by importance resampling.

        `dt` is at most `max_dt`, and the increasing `times` lie between 0 and `dt`.

        Returns:
            (..., time_count, state size), after a first axis of `samples` if that is given.
        """
        batch = self._create_batch(x, t)
        ends = batch.add_states("y", y)
        elapsed = convert_times("times", times)
        batch.add_sample_axis(samples)
        ends = batch.repeat_rows(ends, self._state_dim)
        values = self._core.sample_bridges(batch, ends, convert_number("dt", dt), elapsed, convert_seed(seed))
        return values.reshape(*batch.shape, len(elapsed), self._state_dim)

    def drift(self, x: ArrayLike, *, dt: float | None = None, t: ArrayLike | None = None) -> Array:
        """Returns the drift f of the Itô SDE dx = f(x) dt + g(x) dW, with the shape of `x`.

        It is extrapolated from the data's shortest time steps. With `dt`, it is the mean change over `dt`, over `dt`.
        """
        batch = self._create_batch(x, t)
        return self._core.estimate_drift(batch, dt).reshape(*batch.shape, self._state_dim)

    def diffusion(self, x: ArrayLike, *, dt: float | None = None, t: ArrayLike | None = None) -> Array:
        """Returns each coordinate's diffusion coefficient, with the shape of `x`. For diagonal noise that is |g(x)|.

        The arguments are those of `drift`.
        """
        batch = self._create_batch(x, t)
        return self._core.estimate_diffusion(batch, dt).reshape(*batch.shape, self._state_dim)

    def diffusion_matrix(self, x: ArrayLike, *, dt: float | None = None, t: ArrayLike | None = None) -> Array:
        """Returns g(x) g(x)ᵀ, (..., state size, state size). The arguments are those of `drift`."""
        batch = self._create_batch(x, t)
        values = self._core.estimate_diffusion_matrix(batch, dt)
        return values.reshape(*batch.shape, self._state_dim, self._state_dim)

    def _warn_if_untrained(self, stack_level: int) -> None:
        if not self._core.is_fitted():
            emit_warnings(["the flow is not fitted, so its weights are random; call `fit`"], stack_level + 1)

    def _create_batch(self, x: ArrayLike, t: ArrayLike | None) -> Batch:
        self._warn_if_untrained(stack_level=3)
        return Batch(self._state_dim, x, t)

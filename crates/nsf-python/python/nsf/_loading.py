"""Opens a file of any kind of model."""

from pathlib import Path

from nsf import _core
from nsf._array.flow import Flow
from nsf._array.latent import LatentFlow
from nsf._runtime import FilePath, Runtime
from nsf._table.model import Model


def load(path: FilePath, *, device: str = "cpu", threads: int | None = None) -> Model | Flow | LatentFlow:
    """Opens a model's file: one of `save`, of `nsf fit`, or an experiment's `weights.safetensors`.

    `Model.load`, `Flow.load` and `LatentFlow.load` do the same for a file whose kind is known.

    Args:
        path: The file.
        device: Where the model runs.
        threads: The number of threads that it runs on. The default is one for each core.
    """
    if not _core.is_array_model_file(Path(path).read_bytes()):
        return Model.load(path, device=device, threads=threads)
    runtime = Runtime(device, threads)
    core = _core.ArrayModel.load(path, runtime.create_execution())
    return (Flow if core.get_latent_dim() is None else LatentFlow)._wrap(core, runtime)

"""Times training steps of convolutional networks in `nsf-bench` and in PyTorch, and prints a table.

    just bench-video [--device gpu] [CASE...]

PyTorch gets the faster of its two memory formats. Its video model leaves out the flow's losses and the drawing of
clips, which only ours pays for. Run nothing else meanwhile.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

PROGRAM = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"), "release", "nsf-bench")
CASES = [
    "conv_train:c=16,side=32,n=64",
    "conv_train:c=64,side=32,n=32",
    "conv_train:c=256,side=8,n=64",
    "video_train:c=8,n=4,steps=25",
    "video_train:c=64,n=32,steps=25",
]


@dataclass
class Workload:
    """A model, its loss on a fixed batch, and the operations of its convolutions in one forward pass."""

    model: nn.Module
    compute_loss: Callable[[], torch.Tensor]
    flops: int


def create_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def create_conv_train(layout: torch.memory_format, c: int, side: int, n: int) -> Workload:
    layers = [layer for _ in range(2) for layer in (create_convolution(c, c), nn.GroupNorm(8, c), nn.SiLU())]
    model = nn.Sequential(*layers).to(memory_format=layout)
    images = torch.randn(n, c, side, side).contiguous(memory_format=layout)
    # The first layer has no input gradient, so of six products five remain.
    return Workload(model, lambda: model(images).square().mean(), 2 * 18 * c * c * side * side * n * 5 // 6)


def create_mlp(*widths: int) -> nn.Module:
    return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.SiLU())][:-1])


def create_video_train(layout: torch.memory_format, c: int, n: int, steps: int) -> Workload:
    encoder = nn.Sequential()
    flops = 0
    for level, (inputs, outputs) in enumerate(pairwise([1, c, 2 * c, 4 * c, 4 * c])):
        encoder.extend([create_convolution(inputs, outputs), nn.MaxPool2d(2), nn.GroupNorm(8, outputs), nn.SiLU()])
        flops += 18 * inputs * outputs * (64 >> level) ** 2
    encoder.extend([nn.Flatten(), nn.Linear(64 * c, 64)])
    decoder = nn.Sequential()
    for level, (inputs, outputs) in enumerate(pairwise([4 * c, 4 * c, 2 * c, c, c])):
        upsample = nn.Upsample(scale_factor=2)
        decoder.extend([create_convolution(inputs, outputs), nn.GroupNorm(8, outputs), nn.SiLU(), upsample])
        flops += 18 * inputs * outputs * (4 << level) ** 2
    decoder.extend([create_convolution(c, c), nn.SiLU(), create_convolution(c, 1), nn.Sigmoid()])
    flops += 18 * c * (c + 1) * 64**2
    recurrence = nn.GRU(64, 128, batch_first=True)
    head = create_mlp(128, 128, 128, 20)
    content = create_mlp(64, 128, 128, 64)
    to_image = nn.Linear(74, 64 * c)
    model = nn.ModuleList([encoder, decoder, recurrence, head, content, to_image]).to(memory_format=layout)
    frames = torch.rand(n * steps, 1, 64, 64).to(memory_format=layout)

    def compute_loss() -> torch.Tensor:
        features = encoder(frames).unflatten(0, (n, steps))
        mean, raw_sd = head(recurrence(features)[0]).chunk(2, -1)
        states = mean + nn.functional.softplus(raw_sd) * torch.randn_like(mean)
        vectors = content(features.median(1, keepdim=True).values).expand(-1, steps, -1)
        images = to_image(torch.cat([vectors, states], -1)).reshape(-1, 4 * c, 4, 4)
        return (decoder(images.contiguous(memory_format=layout)) - frames).square().sum() / (n * steps)

    return Workload(model, compute_loss, flops * n * steps)


def measure_milliseconds(call: Callable[[], object]) -> float:
    """The median over a second, or two calls if that is longer, after a warm-up."""
    call()
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median_low(times)


def time_pytorch(workload: Workload) -> float:
    optimizer = torch.optim.Adam(workload.model.parameters(), 1e-4, fused=True)

    def take_step() -> None:
        optimizer.zero_grad()
        workload.compute_loss().backward()
        nn.utils.clip_grad_norm_(workload.model.parameters(), 1.0)
        optimizer.step()
        if torch.get_default_device().type == "cuda":
            torch.cuda.synchronize()

    return measure_milliseconds(take_step)


def time_ours(case: str, device: str) -> tuple[float, float]:
    """The milliseconds of a step, and the peak host memory in GB, which is at least that of this process."""
    with subprocess.Popen([PROGRAM, "--device", device, case], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"nsf-bench failed on {case}")
    return float(output.split()[1]), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure_gemm_rate(side: int = 2048) -> float:
    """Operations a millisecond in one large product, by the faster of PyTorch and NumPy."""
    matrix = torch.randn(side, side)
    array = matrix.cpu().numpy()
    return (
        2
        * side**3
        / min(measure_milliseconds(lambda: (matrix @ matrix)[0, 0].item()), measure_milliseconds(lambda: array @ array))
    )


def main(cases: list[str], device: str) -> None:
    # A child's peak memory starts from its parent's, so ours runs before PyTorch has allocated anything.
    measurements = [time_ours(case, device) for case in cases]
    torch.set_default_device("cuda" if device == "gpu" else "cpu")
    rate = measure_gemm_rate()
    print(f"PyTorch is version {torch.__version__}, and a large matrix product runs at {rate / 1e6:.0f} GFLOP/s.\n")
    print("| Case | Ours, ms | PyTorch, ms | Ratio | Our share of that rate | Our peak GB, at most |")
    print("|---|--:|--:|--:|--:|--:|")
    builders: dict[str, Callable[..., Workload]] = {"conv_train": create_conv_train, "video_train": create_video_train}
    for case, (own, memory) in zip(cases, measurements, strict=True):
        kind, settings = case.split(":")
        sizes = {key: int(size) for key, size in (pair.split("=") for pair in settings.split(","))}
        workloads = [builders[kind](layout, **sizes) for layout in (torch.channels_last, torch.contiguous_format)]
        other = min(map(time_pytorch, workloads))
        share = 3 * workloads[0].flops / rate / own
        print(f"| `{case}` | {own:.1f} | {other:.1f} | {other / own:.2f} | {share:.0%} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    options = parser.parse_args()
    main(options.cases, options.device)

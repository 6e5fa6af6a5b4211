"""Shows the progress of a fit: one line in a terminal, or bars in a notebook."""

import html
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

ProgressCallback: TypeAlias = Callable[[str, int, int], object]
Progress: TypeAlias = bool | ProgressCallback | None

_BAR_WIDTH = 20


class _Display:
    """The candidates that are in training."""

    def __init__(self) -> None:
        self.fractions: dict[str, float] = {}

    def update(self, candidate: str, step: int, step_count: int) -> None:
        self.fractions = {name: fraction for name, fraction in self.fractions.items() if fraction < 1}
        self.fractions[candidate] = step / step_count
        self.draw()

    def clear(self) -> None:
        if self.fractions:
            self.fractions = {}
            self.draw()

    def draw(self) -> None:
        raise NotImplementedError


class _TerminalDisplay(_Display):
    def draw(self) -> None:
        bars = (
            f"{name} [{'#' * round(fraction * _BAR_WIDTH):<{_BAR_WIDTH}}] {fraction:4.0%}"
            for name, fraction in self.fractions.items()
        )
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{'  '.join(bars):<{width}.{width}}\r", end="", file=sys.stderr, flush=True)


class _NotebookDisplay(_Display):
    def __init__(self) -> None:
        from IPython.display import display

        super().__init__()
        self.handle = display({"text/html": "", "text/plain": ""}, raw=True, display_id=True)

    def draw(self) -> None:
        bars = (
            f'<div><progress value="{fraction:.3f}"></progress> {html.escape(name)}</div>'
            for name, fraction in self.fractions.items()
        )
        self.handle.update({"text/html": "".join(bars), "text/plain": ""}, raw=True)


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def open_progress(progress: Progress) -> Iterator[ProgressCallback | None]:
    """Gives the callback that the parameter `progress` asks for, and clears its display afterwards."""
    if callable(progress):
        yield progress
        return
    if progress is None:
        progress = _is_notebook() or sys.stderr is not None and sys.stderr.isatty()
    if not progress:
        yield None
        return
    display = _NotebookDisplay() if _is_notebook() else _TerminalDisplay()
    try:
        yield display.update
    finally:
        display.clear()

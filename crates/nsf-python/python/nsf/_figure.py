"""A rendered figure."""

from dataclasses import dataclass, field
from pathlib import Path

from nsf import _core
from nsf._errors import UsageError, emit_warnings
from nsf._runtime import FilePath


@dataclass(frozen=True)
class Figure:
    """A figure, which a notebook shows as a cell's result.

    Attributes:
        png: The contents of a PNG file.
        svg: The contents of an SVG file.
        font_warning: What the PNG's numbered labels stand for, if its font lacks some of the text.
    """

    png: bytes = field(repr=False)
    svg: bytes = field(repr=False)
    font_warning: str | None = field(repr=False)

    def save(self, path: FilePath) -> None:
        """Writes the figure atomically, in the format of the extension of `path`: .png or .svg."""
        extension = Path(path).suffix.lower()
        if extension not in (".png", ".svg"):
            raise UsageError(f"`path` is {str(path)!r}, but a figure's file must end in .png or .svg")
        if extension == ".png" and self.font_warning:
            emit_warnings([self.font_warning])
        _core.write_atomic(path, self.png if extension == ".png" else self.svg)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, bytes | str]:
        return {"image/svg+xml": self.svg.decode()} if self.font_warning else {"image/png": self.png}

    def _repr_png_(self) -> bytes:
        return self.png

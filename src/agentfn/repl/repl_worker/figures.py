"""Matplotlib's figures as PNG images, at no cost to cells that never import it."""

import binascii
import io
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

MAX_FIGURES = 8
MAX_PIXELS = 2000
"""The limit for an image's longer side. One image that a provider refuses fails every later request."""

_PYPLOT = "matplotlib.pyplot"


class Figures:
    def __init__(self) -> None:
        self._images: list[str] = []
        self._left_out = 0
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """Make `plt.show()` capture, whatever the backend, since `plt.close()` often follows it."""
        if name != _PYPLOT or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = spec.loader
        load = loader.exec_module

        def load_and_patch(pyplot: Any) -> None:
            load(pyplot)
            pyplot.show = lambda *args, **kwargs: self.capture()
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")

        loader.exec_module = load_and_patch
        return spec

    def capture(self, value: object = None) -> None:
        """Draw the open figures, and `value` if it is a figure too."""
        pyplot = sys.modules.get(_PYPLOT)
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []
        module = sys.modules.get("matplotlib.figure")
        if module and isinstance(value, module.Figure) and value not in figures:
            figures.append(value)
        room = MAX_FIGURES - len(self._images)
        self._left_out += len(figures[room:])
        self._images += map(_drawn, figures[:room])
        _close_all()

    def take(self) -> list[str]:
        """The cell's images, in base64."""
        _close_all()
        if self._left_out:
            print(f"[Only the first {MAX_FIGURES} figures are shown.]", file=sys.stderr)
        images, self._images, self._left_out = self._images, [], 0
        return images


def _close_all() -> None:
    if pyplot := sys.modules.get(_PYPLOT):
        pyplot.close("all")


def _drawn(figure: Any) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=min(figure.dpi, MAX_PIXELS / max(figure.get_size_inches())))
    return binascii.b2a_base64(png.getvalue(), newline=False).decode()

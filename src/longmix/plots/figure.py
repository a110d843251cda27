"""A figure that pyplot does not hold on to, but that still shows itself."""

import sys
import threading
from io import BytesIO
from typing import Any, cast

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.registry import backend_registry
from matplotlib.figure import Figure


class Picture(Figure):
    """An ordinary Matplotlib figure, which is freed with its last reference."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        FigureCanvasAgg(self)

    def show(self, warn: bool = True) -> None:
        """Show the figure as ``plt.show()`` would."""
        from matplotlib import pyplot

        _hand_to_pyplot(self)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=self.dpi, facecolor="white")
        return image.getvalue()


def png(figure: Figure, dpi: float) -> bytes:
    """For a figure that no user holds, since it is changed. ``savefig`` would draw it twice."""
    figure.set(dpi=dpi, facecolor="white")
    FigureCanvasAgg(figure).print_png(image := BytesIO())
    return image.getvalue()


def offered(figure: Figure) -> Figure:
    """Let ``plt.show()`` find the figure, in a program that uses pyplot and can open windows."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and threading.current_thread() is threading.main_thread():
        windows = backend_registry.resolve_backend(pyplot.get_backend())[1] is not None
        if windows and isinstance(figure, Picture):
            _hand_to_pyplot(figure)
    return figure


def _hand_to_pyplot(figure: Figure) -> None:
    from matplotlib import pyplot

    manager = figure.canvas.manager
    if manager is None or not pyplot.fignum_exists(manager.num):
        # pyplot.figure(figure) adopts a figure only in the newest Matplotlib.
        pyplot.figure(FigureClass=cast(Any, lambda *args, **kwargs: figure))

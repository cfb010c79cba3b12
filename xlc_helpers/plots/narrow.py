"""A figure laid out again for a phone, so that its labels keep their size."""

import copy
import math
from collections.abc import Collection
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

WIDTH = 3.9  # Inches. At a phone's 360 pixels, labels are then 12 pixels high.

Place = tuple[int, int]  # Row and column.


def narrowed(figure: Figure) -> Figure | None:
    """A copy with its panels one above another, or None if that could spoil the figure."""
    places = _places(_panels(figure)) if figure.get_figwidth() > 1.2 * WIDTH else {}
    if not places:
        return None
    figure = copy.deepcopy(figure)
    panels = _panels(figure)
    (rows, across), grid = _shape(panels), figure.add_gridspec(*_shape(places.values()))
    for (row, column), place in places.items():
        axes, below = panels[row, column], panels.get((rows - 1, column))
        axes.set_subplotspec(grid[place])
        if below and axes.get_shared_x_axes().joined(axes, below):
            axes.set_xlabel(axes.get_xlabel() or below.get_xlabel())
            axes.tick_params(labelbottom=True)
        if axes in axes.get_shared_y_axes():
            axes.tick_params(labelleft=True)
        if place[1] == 0 and (row, 0) in panels and axes.axison and not axes.images:
            axes.set_ylabel(axes.get_ylabel() or panels[row, 0].get_ylabel())
        for text in (axes.title, axes.xaxis.label, *figure.texts):
            text.set_wrap(text.get_rotation() == 0)
    height = figure.get_figheight() / rows * (0.85 if across > 1 and rows == 1 else 1)
    legends, figure.legends = figure.legends, []
    extra = sum(_reflow(legend, figure) for legend in legends)
    figure.set_size_inches(WIDTH, grid.nrows * height + extra)
    return figure


def _panels(figure: Figure) -> dict[Place, Axes]:
    """Empty unless each is one cell of one grid, and none is a full-width drawing or picture."""
    cells = [cell for axes in figure.axes if (cell := axes.get_subplotspec())]
    panels = {
        (cell.rowspan.start, cell.colspan.start): axes
        for cell, axes in zip(cells, figure.axes, strict=False)
        if cell.num1 == cell.num2 and cell.get_gridspec() is cells[0].get_gridspec()
    }
    managed = {figure.get_suptitle(), figure.get_supxlabel(), figure.get_supylabel()}
    if len(panels) < len(figure.axes) or any(t.get_text() not in managed for t in figure.texts):
        return {}
    # What was placed by hand in a full-width panel would collide at half the width.
    drawn = any(axes.texts or axes.images or not axes.axison for axes in figure.axes)
    return {} if drawn and not any(column for _, column in panels) else panels


def _shape(places: Collection[Place]) -> tuple[int, int]:
    return 1 + max(row for row, _ in places), 1 + max(column for _, column in places)


def _places(panels: dict[Place, Axes]) -> dict[Place, Place]:
    """Where each panel goes: in one column or, if the panels are small, in two."""
    if not panels:
        return {}
    rows, across = _shape(panels)
    # A title that heads a whole column must stay above it.
    headed = rows > 1 and not any(axes.get_title() for (row, _), axes in panels.items() if row)
    if across <= 3:
        order = sorted(panels, key=lambda place: place[::-1] if headed else place)
        return {place: (k, 0) for k, place in enumerate(order)}
    lines = math.ceil(across / 2)
    return {} if headed else {(r, c): (lines * r + c // 2, c % 2) for r, c in panels}


def _reflow(legend: Legend, figure: Figure) -> float:
    """Put ``legend`` above the panels, and return the inches of height that it needs."""
    texts = [text.get_text() for text in legend.get_texts()]
    columns = 2 if max(map(len, texts), default=0) <= 22 else 1
    # The legend's own copy of an error bar has lost its marker.
    bars: dict[Any, Any] = {
        each.get_label(): each for axes in figure.axes for each in axes.containers
    }
    new = figure.legend(  # type: ignore[call-overload]
        [bars.get(text, handle) for text, handle in zip(texts, legend.legend_handles, strict=True)],
        texts,
        loc="outside upper center",
        ncols=columns,
        title=legend.get_title().get_text() or None,
    )
    for text, old in zip(new.get_texts(), legend.get_texts(), strict=False):
        text.set_parse_math(old.get_parse_math())
    return 0.2 * math.ceil(len(texts) / columns)

import io

import pytest

from xlc_helpers.plots import style
from xlc_helpers.plots.narrow import WIDTH, narrowed


def drawn(figure):
    """The panels from top to bottom, then from left to right."""
    figure.savefig(io.BytesIO(), dpi=30)
    return sorted(figure.axes, key=lambda a: (-round(a.get_position().y1, 2), a.get_position().x0))


def test_panels_are_stacked_with_their_data_labels_and_legend():
    figure, row = style.subplots(1, 3, sharey=True)
    for k, axes in enumerate(row):
        axes.plot([0, 1], [k, k], label="A line")
    row[0].set_ylabel("Gap")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center")
    small = narrowed(figure)
    panels = drawn(small)
    assert [axes.lines[0].get_ydata()[0] for axes in panels] == [0, 1, 2]
    assert all(axes.get_position().width > 0.7 for axes in panels)
    assert all(axes.get_ylabel() == "Gap" and axes.get_yticklabels() for axes in panels)
    assert [text.get_text() for text in small.legends[0].get_texts()] == ["A line"]
    assert (small.get_figwidth(), figure.get_figwidth()) == (WIDTH, style.WIDTH)
    assert row[1].get_ylabel() == "" and len(figure.legends) == 1


def test_a_panel_stays_under_the_title_of_its_column():
    figure, grid = style.subplots(2, 2)
    for axes, name in zip(grid.flat, "abcd", strict=True):
        axes.set_xlabel(name)
    for axes in grid[0]:
        axes.set_title("Depth")
    assert [axes.get_xlabel() for axes in drawn(narrowed(figure))] == list("acbd")


@pytest.mark.parametrize("extra", ["colour bar", "twin", "drawing"])
def test_a_figure_that_restacking_could_spoil_is_left_alone(extra):
    figure, axes = style.subplots()
    {
        "colour bar": lambda: figure.colorbar(axes.scatter([0], [0], c=[0])),
        "twin": axes.twinx,
        "drawing": lambda: axes.text(0, 0, "Here"),
    }[extra]()
    assert narrowed(figure) is None

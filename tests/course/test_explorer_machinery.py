from io import BytesIO

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from lsqlearn.course.chapters import ch02
from lsqlearn.course.explorers import Choice, Slider, Steps, explorer
from lsqlearn.course.explorers.live import LivePanel
from lsqlearn.course.explorers.scene import Scene
from lsqlearn.course.style import styled

X = np.linspace(0, 1, 9)


def fixed(figure):
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(0, 3))
    return axes


def lines_and_bars(figure):
    axes = fixed(figure)

    def draw(a):
        axes.bar(X, a * X / 2, width=0.05)
        axes.plot(X, a * X)
        axes.fill_between(X, 2, 2 + a * X / 3)
        return f"a = {a}"

    return draw


def labelled_contours(figure):
    axes = fixed(figure)
    return lambda a: axes.contour(X, 3 * X, a * X + X[:, None]).clabel() and None


def altered_artists(figure):
    axes = fixed(figure)
    (line,) = axes.plot(X, X)

    def draw(a):
        line.set_ydata(a * X)
        axes.set_title(f"a = {a}")
        axes.plot([0], [0], label=f"{a}")
        axes.legend(loc="upper left")

    return draw


def new_limits(figure):
    axes = fixed(figure)
    axes.plot(X, X)
    return lambda a: axes.set_ylim(0, a) and None


def no_limits(figure):
    axes = figure.subplots()
    return lambda a: axes.semilogy(X, 100.0 ** (a * X)) and None


def an_inset(figure):
    inset = fixed(figure).inset_axes((0.3, 0.3, 0.6, 0.6))
    return lambda a: inset.plot(X, a * X) and None


def three_dimensions(figure):
    axes = figure.add_subplot(projection="3d", xlim=(0, 1), ylim=(0, 1), zlim=(0, 3))
    return lambda a: axes.scatter(X, X, a * X) and None


QUICK = [lines_and_bars, labelled_contours, altered_artists]


@pytest.mark.parametrize("view", [*QUICK, new_limits, no_limits, an_inset, three_dimensions])
def test_a_reused_figure_looks_like_one_drawn_from_nothing(view):
    used, fresh = Scene(view, (4, 3)), Scene(view, (4, 3))
    first = np.array(used.paint(2).buffer_rgba())
    used.paint(3)
    quick = np.array(used.paint(1).buffer_rgba(), dtype=int)
    fresh.paint(2)
    canvas = fresh.paint(1)
    with styled():
        canvas.draw()
    assert (abs(quick - canvas.buffer_rgba()) > 60).mean() < 0.001
    assert (abs(quick - first) > 60).mean() > 0.001


def test_axes_with_no_limits_shrink_to_fit_again():
    scene = Scene(no_limits, (4, 3))
    scene.paint(3)
    assert 100 < scene.paint(1).figure.axes[0].get_ylim()[1] < 200


@pytest.mark.parametrize("view", QUICK)
def test_a_move_does_not_redraw_the_axes(view, monkeypatch):
    scene = Scene(view, (4, 3))
    scene.paint(1)
    monkeypatch.setattr(FigureCanvasAgg, "draw", None)
    monkeypatch.setattr(matplotlib.axis.Axis, "draw", None)
    scene.paint(2)


def test_a_view_is_built_once_for_each_option_that_it_names():
    built = []
    controls = {"a": Slider("a", 1, 3, 1, 0.1), "kind": Choice("kind", ["p", "q"], "p")}

    @explorer(lambda a, kind: a, controls)
    def example(figure, kind):
        built.append(kind)
        return lines_and_bars(figure)

    paint = example.painter()
    for values in [{}, {"kind": "q"}, {"a": 2}, {"kind": "q", "a": 3}]:
        paint(values)
    assert built == ["p", "q"]


def panel_of(compute, control):
    example = explorer(compute, {"a": control})(lines_and_bars)
    return LivePanel(example.controls, {"a": control.value}, example.painter(), example.slow)


def test_an_error_replaces_the_picture_until_the_next_good_move():
    def compute(a):
        if a == 3:
            raise ValueError("<b>too far</b>")
        return a

    panel = panel_of(compute, Slider("a", 1, 3, 1, 0.1))
    first = panel.image.value
    panel.inputs["a"].value = 3
    assert "&lt;b&gt;too far" in panel.error.value and panel.image.layout.display == "none"
    panel.inputs["a"].value = 2
    assert not panel.error.value and panel.image.layout.display is None
    assert panel.image.value != first


def test_a_slow_explorer_shows_progress_and_waits_for_the_end_of_a_drag():
    def compute(a, report):
        report(a / 4, f"fit {a:g}")
        return a

    panel = panel_of(compute, Slider("a", 1, 3, 1, 0.1))
    panel.inputs["a"].value = 2
    assert (panel.bar.value, panel.doing.value) == (0.5, "fit 2")
    assert not panel.inputs["a"].continuous_update


def test_step_buttons_stop_at_the_ends():
    steps = Steps("iteration", 0, 2, 0)
    slider = steps.widget(0)
    back, on, _ = steps.row(slider)
    seen = [button.click() or slider.value for button in (back, on, on, on, back)]
    assert seen == [0, 1, 2, 2, 1]


def test_wrong_values_are_named():
    with pytest.raises(ValueError, match="'y4'.*y1, y2, y3"):
        ch02.projection.picture(y4=1)
    with pytest.raises(ValueError, match="y1=99"):
        ch02.projection.show(y1=99)


def test_a_saved_picture_is_small_and_true_to_its_colours(tmp_path):
    before = matplotlib.rcParams["font.size"]
    picture = ch02.projection.picture(y2=33)
    picture.save(tmp_path / "state.png")
    saved = (tmp_path / "state.png").read_bytes()
    assert len(saved) < 25_000
    error = np.asarray(Image.open(BytesIO(saved)).convert("RGB"), dtype=int) - picture.image
    assert abs(error).max() < 20 and not error[0, 0].any()
    assert matplotlib.rcParams["font.size"] == before

"""The command's pictures: a preview's proportions and batches, and the logged numbers of two runs."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..arguments import printable
from ..environment import require
from ..files import replacing
from ..ragged import arange
from ..stream.share import Share
from ..stream.step import Step
from ..verify.busy import Loads
from ..verify.trace_file import RankTrace
from .source import Classes

_NAMED_CLASSES, _RANKS, _STEPS = 20, 16, 14
_LOAD_STEPS = 50
_PANELS = 8
_CELL, _GAP = 64, 5  # pixels across a batch, and between two
_FILLER, _PALE = (0.85, 0.85, 0.85), "0.6"


def draw(path: str, figures: dict[str, Any], shares: list[Share], classes: Classes | None, loads: Loads | None) -> None:
    matplotlib = require("matplotlib", "plot")
    count = 1 + (classes is not None) + (loads is not None)
    figure = require("matplotlib.figure", "plot").Figure(figsize=(10, 0.5 + 3 * count), constrained_layout=True)
    panels = figure.subplots(count, squeeze=False)[:, 0]
    if classes is None:
        palette, meaning = matplotlib.colormaps["viridis"](np.linspace(0, 1, 256)), "by index"
    elif len(classes.names) <= _NAMED_CLASSES:
        palette, meaning = _distinct_colours(matplotlib, len(classes.names)), "by class"
        _draw_bars(panels[0], figures["classes"], palette)
    else:
        palette = matplotlib.colormaps["viridis"](np.linspace(0, 1, len(classes.names)))
        meaning = "by class size (large is dark)"
        _draw_curves(panels[0], figures["classes"], palette)
    if loads is not None:
        _draw_loads(panels[-2], loads, figures["busy"])
    shown = f"first {_RANKS} of {len(shares):,} ranks" if len(shares) > _RANKS else f"epoch {figures['epoch']}"
    panels[-1].set_title(f"Batches, {shown}: samples sorted and coloured {meaning}, fillers grey", loc="left")
    _draw_batches(panels[-1], shares[:_RANKS], classes, palette[:, :3], figures["dataset_size"])
    figure.suptitle(f"{figures['plan']}: {figures['dataset_size']:,} samples, coverage {figures['coverage']:.1%}")
    _save(figure, path)


def draw_numbers(path: str, runs: list[tuple[str, dict[int, RankTrace]]]) -> None:
    """One panel for each logged name. A curve is the mean of the ranks that logged it."""
    curves: dict[str, list[dict[int, list[float]]]] = {}
    for side, (_, ranks) in enumerate(runs):
        for step, record in (pair for trace in ranks.values() for pair in enumerate(trace.records)):
            for name, value in (record.numbers or {}).items():
                curves.setdefault(name, [{} for _ in runs])[side].setdefault(step, []).append(value)
    if not curves:
        raise ValueError("--plot draws logged numbers, and neither run has any. Call trace.log(loss=...) in each step.")
    names = list(curves)[:_PANELS]
    figure = require("matplotlib.figure", "plot").Figure(figsize=(10, 0.5 + 3 * len(names)), constrained_layout=True)
    texts, fonts = _plain_names([*(title if len(title) <= 24 else "..." + title[-21:] for title, _ in runs), *names])
    for axes, name, label in zip(figure.subplots(len(names), squeeze=False)[:, 0], names, texts[len(runs) :]):
        for curve, width, alpha in zip(curves[name], (4, 1), (0.4, 1)):
            steps = sorted(curve)
            means = [np.mean(curve[step]) for step in steps]
            axes.plot(steps, means, marker="." if len(steps) < _LOAD_STEPS else "", linewidth=width, alpha=alpha)
        axes.set_xlabel("step")
        axes.set_ylabel(label, fontfamily=fonts)
        axes.legend(axes.lines, texts[: len(runs)], prop={"family": fonts})
    _save(figure, path)


def _save(figure: Any, path: str) -> None:
    if not os.path.isdir(os.path.dirname(os.path.expanduser(path)) or "."):
        raise ValueError(f"The folder of {path!r} does not exist. Make it first.")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110, format=path.rpartition(".")[2] if "." in path[-5:] else "png")


def _draw_loads(axes: Any, loads: Loads, busy: float) -> None:
    work = loads.work[:, :_LOAD_STEPS]
    axes.bar(arange(work.shape[1]), work.max(axis=0), 0.8, color=_FILLER, label="the slowest rank")
    axes.plot(work[:_RANKS].T, "_", markersize=8)
    axes.set(xlabel="step", ylabel="work")
    axes.legend(loc="upper right")
    axes.set_title(f"Each rank's work in the first steps; the ranks are {busy:.1%} busy", loc="left")


def _distinct_colours(matplotlib: Any, count: int) -> np.ndarray:
    colours = matplotlib.colormaps["tab20"](np.r_[0:14:2, 16:20:2, 1:14:2, 17:20:2])  # without its two greys
    return np.vstack([colours, [[0, 0, 0, 1], [0.1, 0.1, 0.5, 1]]])[:count]


def _draw_bars(axes: Any, entries: list[dict[str, Any]], palette: np.ndarray) -> None:
    places = arange(len(entries))
    axes.bar(places - 0.2, [100 * entry["before"] for entry in entries], 0.38, color="white", edgecolor=palette)
    axes.bar(places + 0.2, [100 * entry["after"] for entry in entries], 0.38, color=palette)
    names, fonts = _plain_names([entry["name"] for entry in entries])
    slant = {"rotation": 30, "ha": "right"} if len(names) * max(map(len, names)) > 90 else {}
    axes.set_xticks(places)
    axes.set_xticklabels(names, fontfamily=fonts, usetex=False, **slant)
    axes.set_ylabel("% of samples")
    axes.set_title("Class proportions: in the dataset (outline) and in the epoch (filled)", loc="left")


def _draw_curves(axes: Any, entries: list[dict[str, Any]], palette: np.ndarray) -> None:
    by_size = sorted(entries, key=lambda entry: -entry["samples"])
    places, unused = arange(len(entries)) + 1, sum(not entry["draws"] for entry in entries)
    axes.plot(places, [100 * entry["before"] for entry in by_size], color=_PALE, linewidth=2)
    axes.scatter(places, [100 * entry["after"] or np.nan for entry in by_size], s=6, c=palette, zorder=3)
    axes.set(yscale="log", ylabel="% of samples", xlabel=f"{len(entries):,} classes, largest first")
    never = f"; {unused:,} are never drawn" if unused else ""
    axes.set_title(f"Class proportions: in the dataset (line) and in the epoch (dots){never}", loc="left")


def _draw_batches(axes: Any, shares: list[Share], classes: Classes | None, palette: np.ndarray, size: int) -> None:
    length = shares[0].stop
    steps = list(range(length)) if length <= _STEPS else [*range(_STEPS - 3), None, length - 2, length - 1]
    by_size = classes and len(classes.names) > _NAMED_CLASSES
    places = np.argsort(np.argsort(-classes.counts, kind="stable")) if classes and by_size else arange(len(palette))
    cells = {
        (share.rank, column): Step(share, index)
        for share in shares
        for column, index in enumerate(steps)
        if index is not None and index < share.stop
    }
    batches = {cell: np.array(step.indices) for cell, step in cells.items()}
    widest = max(map(len, batches.values()))
    picture = np.ones((len(shares), 8, len(steps), _CELL + _GAP, 3))
    for (rank, column), batch in batches.items():
        real = batch[: cells[rank, column].num_real]
        shades = places[classes.of(real)] if classes else (real / size * 255).astype(np.int64)
        colours = np.vstack([palette[np.sort(shades)], np.tile(_FILLER, (len(batch) - len(real), 1))])
        width = max(1, _CELL * len(batch) // widest)
        picture[rank, :-1, column, :width] = colours[arange(width) * len(batch) // width]
    extent = (-0.47, len(steps) - 0.47, len(shares) - 0.44, -0.44)
    axes.imshow(picture.reshape(8 * len(shares), -1, 3), aspect="auto", interpolation="nearest", extent=extent)
    axes.set(xticks=range(len(steps)), yticks=range(len(shares)), xlabel="step", ylabel="rank", frame_on=False)
    axes.set_xticklabels(
        ["..." if index is None else f"{index:,}" for index in steps], fontsize=10 - 4 * (length > 1e6)
    )


def _plain_names(names: list[str]) -> tuple[list[str], list[str]]:
    """The names as matplotlib shows them literally, and a font for them.

    Characters that the font lacks are written as escapes. Matplotlib does not look for a font that has a character.
    It can try a list of fonts, but only from version 3.6 on, which does not run on Python 3.7.
    """
    manager = require("matplotlib.font_manager", "plot")
    names = [printable(name if len(name) <= 24 else name[:21] + "...") for name in names]
    wanted = set("".join(names))
    family = "DejaVu Sans"
    lacking = None
    fonts = sorted(manager.fontManager.ttflist, key=lambda font: (font.name != family, font.name))
    for font in (font for font in fonts if "Last Resort" not in font.name):
        characters = manager.get_font(font.fname).get_charmap()
        missing = {character for character in wanted if ord(character) not in characters}
        if lacking is None or len(missing) < len(lacking):
            family, lacking = font.name, missing
        if not lacking:
            break
    escapes = {ord(character): character.encode("unicode_escape").decode() for character in lacking or ()}
    return [name.translate(escapes).replace("$", r"\$") for name in names], [family]

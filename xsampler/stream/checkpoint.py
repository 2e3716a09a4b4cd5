"""The stored form of a position: a small dict of `int` and `str`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Dict, NamedTuple, Union

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import shown, unwrapped
from ..plans.base import Plan
from ..plans.contract import Epoch
from .counting import History, Layout, Position, Segment, Shape
from .past import Past

# A state has the lowest format that can hold it. Format 2 adds `split`, format 3 `sampler_run`, and format 4
# `sampler_changes`.
FORMAT = 4
State = Dict[str, Union[int, str]]

_NUMBERS = ("format", "epoch", "batches", "echoes", "world_size", "merge", "echo")
_OF_SPLIT = ("split", "parts", "parts_of")
_TEXTS = ("fingerprint", "plan", "epoch_digest")
# A state without this key is from a run with the old defaults. It is outside the checksum, so any format can have it.
_DEFAULTS = "sampler_defaults"
_CHANGES = ("past", "weights", "bans", "stages", "removed")


class Saved(NamedTuple):
    """What a state holds.

    Attributes:
        tail: The stream's tail. Formats 1 and 2 lack it.
        parts: The plan's `fingerprint_parts`.
        handed: What the plan's `hand_over` gave. Formats 1 and 2 lack it.
    """

    position: Position
    layout: Layout
    tail: str | None
    history: History
    fingerprint: str
    parts: dict[str, str]
    epoch_digest: str
    handed: dict[str, Any]
    past: Past


def encode(
    plan: Plan, opened: Epoch, position: Position, layout: Layout, tail: str, history: History, past: Past
) -> State:
    shape = Shape.of(plan)
    handed = {**plan.hand_over(opened, position[:2]), **past.as_json()}
    defaults = {} if handed.pop("old_defaults", False) else {_DEFAULTS: 2}
    run: dict[str, Any] = {}
    told = _shape_in(plan.traits.fingerprint_parts)
    same_steps = told.num_batches and layout.rows_from(0, shape, tail) == layout.rows_from(0, told, tail)
    if layout.ramp or history != (Segment(shape),) or not same_steps or handed:
        run = {"tail": tail, "ramp": layout.ramp, "history": history, **handed}
    changes = {name: run[name] for name in _CHANGES if name in run}
    changes = {} if changes.keys() == {"weights"} else changes  # They alone need no newer format.
    run = {name: value for name, value in run.items() if name not in changes}
    number = 4 if changes else 3 if run else 2 if layout.split > 1 or position.parts else 1
    numbers = number, *position[:3], *layout[:4], position.parts, position.split
    state: State = {
        **dict(zip(_names(number)[0], numbers)),
        "fingerprint": plan.fingerprint,
        "plan": json.dumps(plan.traits.fingerprint_parts, sort_keys=True),
        "epoch_digest": opened.digest or "-",  # MindSpore's checkpoints cannot hold "".
        **({"sampler_run": json.dumps(run, separators=(",", ":"))} if run else {}),
        **({"sampler_changes": json.dumps(changes, separators=(",", ":"))} if changes else {}),
    }
    return {**state, "checksum": _checksum(state), **defaults}


def decode(stored: Any) -> Saved:
    """Check that a stored state is whole, and read it."""
    state: dict[str, Any] = {"split": 1, "parts": 0, "parts_of": 1, "sampler_run": "{}", **_verified(stored)}
    parts = json.loads(state["plan"])
    run = {**json.loads(state["sampler_run"]), **json.loads(state.get("sampler_changes", "{}"))}
    if _DEFAULTS not in stored:
        run["old_defaults"] = True
    history = tuple(
        Segment(Shape(*shape), epoch, batch, update, left_at and Position(*left_at))
        for shape, epoch, batch, update, left_at in run.get("history", ())
    )
    layout = Layout(*(state[name] for name in Layout._fields[:4]))
    return Saved(
        position=Position(*(state[name] for name in ("epoch", "batches", "echoes", "parts", "parts_of"))),
        layout=layout._replace(ramp=tuple((first, size) for first, size in run.get("ramp", ()))),
        tail=run.get("tail"),
        history=history or (Segment(_shape_in(parts)),),
        fingerprint=state["fingerprint"],
        parts=parts,
        epoch_digest=state["epoch_digest"],
        handed={name: value for name, value in run.items() if name not in ("tail", "ramp", "history", "past", "bans")},
        past=Past.of_json(run),
    )


def _shape_in(parts: Mapping[str, str]) -> Shape:
    """What formats 1 and 2 tell of a plan's shape. Only an `OrderedPlan` shows that its last batch is short."""
    count, samples, size = (parts.get(name, "") for name in ("num_batches", "num_samples", "batch_size"))
    if not count.isdigit():  # A user's plan has an argument of this name. No plan has this shape, so its own is stored.
        return Shape(0, 0)
    return Shape(int(count), int(samples) % int(size) if samples.isdigit() and size.isdigit() else 0)


def _verified(stored: Any) -> dict[str, Any]:
    if not isinstance(stored, Mapping):
        raise TypeError(f"state must be the dict that step.checkpoint() gave, got {shown(stored)}.")
    # A MindSpore checkpoint file gives integers back as tensors, and its other entries may be in the same dict.
    numbers, texts = _names(_plain(stored.get("format")))
    state = {name: _plain(stored[name]) for name in (*numbers, *texts, "checksum") if name in stored}
    if not state.keys() & {"fingerprint", "checksum", "batches"}:
        raise ValueError(
            f"state holds no sampler's position: its keys are {shown(list(stored))}. Pass the dict that "
            "step.checkpoint() gave, not the outer dict that it was saved inside."
        )
    if type(state.get("format")) is int and state["format"] > FORMAT:
        raise ValueError(
            f"The state has format {state['format']}, newer than this xsampler's {FORMAT}. Upgrade xsampler."
        )
    for name in (*numbers, *texts, "checksum"):
        if name not in state:
            raise _damaged(f"it has no {name!r}")
        if type(state[name]) is not (int if name in numbers else str):
            raise _damaged(f"its {name!r} is {shown(state[name])}")
    if state["checksum"] != _checksum(state):
        raise _damaged("its values do not match its checksum")
    return state


def _names(format_number: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys of a format that hold numbers, and those that hold text."""
    number = format_number if type(format_number) is int else 1
    return _NUMBERS + _OF_SPLIT * (number > 1), _TEXTS + ("sampler_run", "sampler_changes")[: max(0, number - 2)]


def _plain(value: Any) -> Any:
    value = unwrapped(value)
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def _checksum(state: Mapping[str, Any]) -> str:
    return digest(*(str(state[name]) for names in _names(state["format"]) for name in names))


def _damaged(cause: str) -> ValueError:
    return ValueError(
        f"The state is damaged: {cause}. Pass what step.checkpoint() gave, unchanged, or use an earlier checkpoint."
    )

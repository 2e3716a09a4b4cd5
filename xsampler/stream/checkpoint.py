"""A position in a plan, and its stored form: a small dict of `int` and `str`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Dict, NamedTuple, Union

import numpy as np

from ..frozen.hashing import digest
from ..inputs.arguments import shown, unwrapped
from ..plans.base import Plan
from ..system.stack import warn

FORMAT = 2  # Format 2 adds `split`. A state that does not need it is still written in format 1.
State = Dict[str, Union[int, str]]


class Position(NamedTuple):
    """How far all ranks together have come in a plan.

    Attributes:
        epoch: The epoch, from 0.
        batches: How many of the epoch's batches are consumed.
        echoes: How many echoes of the next step are consumed.
        parts: How many parts of the next batch are consumed. Only a stream with `split` stops inside a batch.
        split: How many parts that batch has.
    """

    epoch: int = 0
    batches: int = 0
    echoes: int = 0
    parts: int = 0
    split: int = 1

    def epoch_start(self) -> Position:
        """The position at the start of this epoch."""
        return Position(self.epoch)


class Layout(NamedTuple):
    """How the plan's batches become steps."""

    world_size: int
    merge: int
    echo: int
    split: int = 1

    def in_words(self) -> str:
        return f"world_size={self.world_size}, merge={self.merge} and split={self.split}"


_NUMBERS = ("format", "epoch", "batches", "echoes", "world_size", "merge", "echo")
_OF_SPLIT = ("split", "parts", "parts_of")
_TEXTS = ("fingerprint", "plan", "epoch_digest")


def encode(plan: Plan, epoch_digest: str, position: Position, layout: Layout) -> State:
    of_split = (layout.split, position.parts, position.split) if layout.split > 1 or position.parts else ()
    state: State = {
        **dict(zip(_NUMBERS, (2 if of_split else 1, *position[:3], *layout[:3]))),
        **dict(zip(_OF_SPLIT, of_split)),
        "fingerprint": plan.fingerprint,
        "plan": json.dumps(plan.traits.fingerprint_parts, sort_keys=True),
        "epoch_digest": epoch_digest or "-",  # MindSpore's checkpoints cannot hold "".
    }
    return {**state, "checksum": _checksum(state)}


def decode(plan: Plan, stored: Any, strict: bool = True) -> tuple[Position, Layout | None]:
    """Check a stored state, and return its position and layout.

    If `strict` is False, the state may be from another plan. Its layout is then None.
    """
    state: dict[str, Any] = {"split": 1, "parts": 0, "parts_of": 1, **_verified(stored)}
    position = Position(*(state[name] for name in ("epoch", "batches", "echoes", "parts", "parts_of")))
    there = json.loads(state["plan"])
    if state["fingerprint"] != plan.fingerprint:
        fault = differences(there, plan.traits.fingerprint_parts)
    elif state["epoch_digest"] != "-" and state["epoch_digest"] != plan.open_epoch(position.epoch).digest:
        fault = f"your function or sampler now gives something else for epoch {position.epoch}"
    else:
        return position, Layout(*(state[name] for name in Layout._fields))
    if strict:
        resized = there["batch_size"] != plan.traits.fingerprint_parts["batch_size"]
        raise ValueError(
            f"The state is from another plan: {fault}. To go on exactly, build the plan as it was"
            f"{', and change the size of its batches with split= or merge=' * resized}. "
            "To go on with this plan from the next epoch, call restore(state, strict=False)."
        )
    if position == position.epoch_start():
        return position, None
    left = int(there["num_batches"]) - position.batches
    if left:
        warn(
            f"The state is from another plan, so the last {left:,} batches of epoch {position.epoch} are left out. "
            f"This plan goes on from epoch {position.epoch + 1}."
        )
    return Position(position.epoch + 1), None


def differences(there: Mapping[str, Any], here: Mapping[str, Any], places: tuple[str, str] = ("there", "here")) -> str:
    names = ["kind"] if there.get("kind") != here.get("kind") else sorted({*there, *here})
    return "; ".join(
        f"{name} is {there.get(name)} {places[0]} and {here.get(name)} {places[1]}"
        for name in names
        if there.get(name) != here.get(name)
    )


def _verified(stored: Any) -> dict[str, Any]:
    if not isinstance(stored, Mapping):
        raise TypeError(f"state must be the dict that step.checkpoint() gave, got {shown(stored)}.")
    # A MindSpore checkpoint file gives integers back as tensors, and its other entries may be in the same dict.
    numbers = _numbers_of(_plain(stored.get("format")))
    state = {name: _plain(stored[name]) for name in (*numbers, *_TEXTS, "checksum") if name in stored}
    if not state.keys() & {"fingerprint", "checksum", "batches"}:
        raise ValueError(
            f"state holds no sampler's position: its keys are {shown(list(stored))}. Pass the dict that "
            "step.checkpoint() gave, not the outer dict that it was saved inside."
        )
    if type(state.get("format")) is int and state["format"] > FORMAT:
        raise ValueError(
            f"The state has format {state['format']}, newer than this xsampler's {FORMAT}. Upgrade xsampler."
        )
    for name in (*numbers, *_TEXTS, "checksum"):
        if name not in state:
            raise _damaged(f"it has no {name!r}")
        if type(state[name]) is not (int if name in numbers else str):
            raise _damaged(f"its {name!r} is {shown(state[name])}")
    if state["checksum"] != _checksum(state):
        raise _damaged("its values do not match its checksum")
    return state


def _numbers_of(format_number: Any) -> tuple[str, ...]:
    return (*_NUMBERS, *_OF_SPLIT) if type(format_number) is int and format_number == 2 else _NUMBERS


def _plain(value: Any) -> Any:
    value = unwrapped(value)
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def _checksum(state: Mapping[str, Any]) -> str:
    return digest(*(str(state[name]) for name in (*_numbers_of(state["format"]), *_TEXTS)))


def _damaged(cause: str) -> ValueError:
    return ValueError(
        f"The state is damaged: {cause}. Pass what step.checkpoint() gave, unchanged, or use an earlier checkpoint."
    )

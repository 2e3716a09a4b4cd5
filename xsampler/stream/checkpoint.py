"""A position in a plan, and its stored form: a small dict of `int` and `str`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Dict, NamedTuple, Union

import numpy as np

from ..frozen.hashing import digest
from ..inputs.arguments import shown, unwrapped
from ..plans.base import Plan

FORMAT = 1
State = Dict[str, Union[int, str]]


class Position(NamedTuple):
    """`batches` of the plan are consumed in `epoch`, and `echoes` repeats of the step after them."""

    epoch: int = 0
    batches: int = 0
    echoes: int = 0


class Layout(NamedTuple):
    """How the plan's batches become steps."""

    world_size: int
    merge: int
    echo: int


_NUMBERS = ("format", *Position._fields, *Layout._fields)
_TEXTS = ("fingerprint", "plan", "epoch_digest")


def encode(plan: Plan, epoch_digest: str, position: Position, layout: Layout) -> State:
    state: State = {
        "format": FORMAT,
        **position._asdict(),
        **layout._asdict(),
        "fingerprint": plan.fingerprint,
        "plan": json.dumps(plan.traits.fingerprint_parts, sort_keys=True),
        "epoch_digest": epoch_digest or "-",  # MindSpore's checkpoints cannot hold "".
    }
    return {**state, "checksum": _checksum(state)}


def decode(plan: Plan, stored: Any) -> tuple[Position, Layout]:
    """The position in a state, if the state is whole and belongs to this plan."""
    state = _verified(stored)
    if state["fingerprint"] != plan.fingerprint:
        raise ValueError(
            f"The state is from another plan: {differences(json.loads(state['plan']), plan.traits.fingerprint_parts)}. "
            "Build the plan as it was, or start this one at an epoch with set_epoch."
        )
    position = Position(*(state[name] for name in Position._fields))
    if state["epoch_digest"] != "-" and state["epoch_digest"] != plan.open_epoch(position.epoch).digest:
        raise ValueError(
            f"The state is from another plan: your function or sampler now gives something else for epoch "
            f"{position.epoch}. Put it back as it was, or start at an epoch with set_epoch."
        )
    return position, Layout(*(state[name] for name in Layout._fields))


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
    state = {name: _plain(stored[name]) for name in (*_NUMBERS, *_TEXTS, "checksum") if name in stored}
    if not state.keys() & {"fingerprint", "checksum", "batches"}:
        raise ValueError(
            f"state holds no sampler's position: its keys are {shown(list(stored))}. "
            "Pass the dict that step.checkpoint() gave, not the one that it was saved inside."
        )
    if type(state.get("format")) is int and state["format"] > FORMAT:
        raise ValueError(
            f"The state has format {state['format']}, newer than this xsampler's {FORMAT}. Upgrade xsampler."
        )
    for name in (*_NUMBERS, *_TEXTS, "checksum"):
        if name not in state:
            raise _damaged(f"it has no {name!r}")
        if type(state[name]) is not (int if name in _NUMBERS else str):
            raise _damaged(f"its {name!r} is {shown(state[name])}")
    if state["checksum"] != _checksum(state):
        raise _damaged("its values do not match its checksum")
    return state


def _plain(value: Any) -> Any:
    value = unwrapped(value)
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def _checksum(state: Mapping[str, Any]) -> str:
    return digest(*(str(state[name]) for name in (*_NUMBERS, *_TEXTS)))


def _damaged(cause: str) -> ValueError:
    return ValueError(
        f"The state is damaged: {cause}. Pass what step.checkpoint() gave, unchanged, or use an earlier checkpoint."
    )

"""Whether a dataset's samples depend on their draws, and on nothing else."""

from __future__ import annotations

import os
import threading
from typing import Any, Callable, Mapping, NamedTuple, Sequence, TypeVar

from ..algorithms.seeds import spread
from ..draw import Draw
from . import generators
from .values import digest_of, snapshot

_Result = TypeVar("_Result")
_Load = Callable[[Draw], Any]

_FIRST_DRAWS = 8  # An unseeded flip comes out the same eight times in one process of 256.
_SEEDS_TRIED = 16
_OTHERS_LOADED = 64


class _Noted(NamedTuple):
    """A load that will be repeated at the end of its batch."""

    owner: FirstDraws
    load: _Load
    draw: Draw
    op_seeds: list[dict[str, Any]]
    result: object


class _ThisThread(threading.local):
    noted: list[_Noted] | None = None  # None outside a batch
    in_wrapper = False


_this_thread = _ThisThread()


class FirstDraws:
    """Notes the first draws that a wrapper loads in each process, so that `as_one_batch` loads them again.

    A wrapper inside another notes nothing. The outer one's check covers it.
    """

    def __init__(self, checks: bool) -> None:
        self.checks = checks
        self.process: int | None = None
        self._left = 0

    def load(self, load: _Load, draws: Sequence[Any]) -> list[Any]:
        """The samples of these draws. Call it inside `as_one_batch`."""
        if _this_thread.in_wrapper:
            return [load(draw) for draw in draws]
        if self.process != os.getpid():
            self.process = os.getpid()
            self._left = _FIRST_DRAWS if self.checks else 0
        return _unnoted(lambda: [self._note(load, draw) if self._left > 0 else load(draw) for draw in draws])

    def _note(self, load: _Load, draw: Draw) -> Any:
        op_seeds = _op_seeds()
        sample = load(draw)
        assert _this_thread.noted is not None
        _this_thread.noted.append(_Noted(self, load, draw, op_seeds, snapshot(sample)))
        self._left -= 1
        return sample


def as_one_batch(load: Callable[[], _Result]) -> _Result:
    """Load a batch. Then load its noted draws again, in reverse order, and raise if a sample differs.

    Draws of different batches are never compared, because the user may change the dataset between two batches.
    """

    def checked() -> _Result:
        noted = _this_thread.noted = []
        batch = load()
        if noted:
            _leaving_no_trace(lambda: _unnoted(lambda: _compare(noted)))
        return batch

    try:
        if _this_thread.noted is not None:
            return load()
        return generators.surely_undone(checked, lambda: setattr(_this_thread, "noted", None))
    except StopIteration as error:
        raise RuntimeError(
            "Loading a sample raised StopIteration, which a loader would take for the end of the epoch. Look for a "
            "next() on a used-up iterator in the dataset or its transform."
        ) from error


def _compare(noted: list[_Noted]) -> None:
    for one in reversed(noted):

        def again(draw: Draw, one: _Noted = one) -> Any:
            _set_op_seeds(one.op_seeds)
            return one.load(draw)

        if snapshot(again(one.draw)) != one.result:
            one.owner.process = None  # A program that catches the error gets it again.
            raise ValueError(f"{_differs(again, one.draw)} To accept such samples, pass check=False to the wrapper.")


def _unnoted(call: Callable[[], _Result]) -> _Result:
    """Call with the wrappers' own check switched off."""
    before = _this_thread.in_wrapper

    def inside() -> _Result:
        _this_thread.in_wrapper = True
        return call()

    return generators.surely_undone(inside, lambda: setattr(_this_thread, "in_wrapper", before))


def _leaving_no_trace(call: Callable[[], None]) -> None:
    """Put the generators back afterwards. Only the main thread may: another would undo the training's draws."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    restore = generators.saved(generators.with_states().values() if on_main_thread else ())
    op_seeds = _op_seeds()

    def put_back() -> None:
        _set_op_seeds(op_seeds)
        restore()

    generators.surely_undone(call, put_back)


def _op_seeds() -> list[dict[str, Any]]:
    return [dict(vars(own)) for own in generators.of_each_thread]


def _set_op_seeds(op_seeds: list[dict[str, Any]]) -> None:
    for own, values in zip(generators.of_each_thread, op_seeds):
        vars(own).clear()
        vars(own).update(values)


def check_repeatable(dataset: Any, size: int, count: int, attributes: Mapping[str, Any]) -> None:
    """Load `count` samples with several seeds. Then load some others, and the same draws in the opposite order."""

    def load(draw: Draw) -> Any:
        return _unnoted(lambda: dataset[draw])

    def spread_over(samples: int, turn: int) -> list[Draw]:
        indices = (number * size // samples for number in range(samples))
        return [Draw(index, spread(index, turn)[0], **attributes) for index in indices]

    draws = [draw for turn in range(_SEEDS_TRIED) for draw in spread_over(count, turn)]
    first = [digest_of(load(draw)) for draw in draws]
    for draw in spread_over(min(size, _OTHERS_LOADED), _SEEDS_TRIED):
        load(draw)
    for draw, before in zip(draws[::-1], first[::-1]):
        if digest_of(load(draw)) != before:
            raise ValueError(_differs(load, draw))
    if all(len(set(first[number::count])) == 1 for number in range(count)):
        raise ValueError(
            f"No seed changed any of {count} samples, so nothing is augmented. Check that the transform is random, "
            "and that it does not set a fixed seed of its own."
        )


def _differs(load: _Load, draw: Draw) -> str:
    """The error's message. If one draw is loaded many times, a memory of other samples stops changing."""
    results = [snapshot(load(draw)) for _ in range(2 * _SEEDS_TRIED)]
    start = f"Sample {draw} came out differently with the same seed"
    if all(result == results[-1] for result in results[_SEEDS_TRIED:]):
        return (
            f"{start}, probably because it depends on the samples that were loaded before it. A mosaic does, if it "
            "takes its partners from a buffer. No resume could be exact, so draw the partners from the whole dataset. "
            "If the dataset has a random generator of its own, seed it with Seeded(dataset, reseed=...)."
        )
    return (
        f"{start}, so it draws from a generator that is not seeded, as albumentations and MONAI do. Seed that "
        "generator with Seeded(dataset, reseed=...). With Augmented, draw only from rng, and wrap a random dataset "
        "in Seeded. If there is no such generator, the sample depends on earlier loads, or a transform changes the "
        "stored data in place."
    )

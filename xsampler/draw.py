from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

from .arguments import MAX_EPOCH, flag, integer, shown


class Draw(int):
    """An index that tells the dataset what the plan decided.

    A batch is a list of these if the loader's dataset is wrapped in `Seeded` or `Augmented`, if the plan has fields,
    or if the sampler has `seeded=True`.

    Args:
        index: The sample's index. A `Draw` is an `int` with this value.
        seed: A number from 0 to 2**32 - 1, for the sample's augmentation.
        epoch: The sampler's epoch.
        filler: Whether the sample only completes the last step.
        fields: What a plan attaches. Each becomes an attribute, as the other arguments do. Every draw has `scale` and
            `span`, which are None unless they are attached. A `span` is a `slice` of the sample's tokens. In
            `Interleaved` and `Zipped`, a field is None for the children that lack it.

    >>> draw = Draw(2, seed=7, scale=320)
    >>> "abc"[draw], draw.seed, draw.scale, draw.span
    ('c', 7, 320, None)
    """

    seed: int
    epoch = 0
    filler = False
    scale: Any = None
    span: slice | None = None

    def __new__(cls, index: int, seed: int, *, epoch: int = 0, filler: bool = False, **fields: Any) -> Draw:
        draw = super().__new__(cls, integer("index", index, 0, 2**63 - 1))
        draw.seed, draw.epoch = integer("seed", seed, 0, 2**32 - 1), integer("epoch", epoch, 0, MAX_EPOCH)
        draw.filler = flag("filler", filler)
        vars(draw).update(zip(field_names(fields), fields.values()))
        return draw

    def with_index(self, index: int) -> Draw:
        """The same draw with another index, for a dataset that passes it on to another dataset."""
        return _rebuilt(index, vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (int(self), vars(self))


class _Stop(int):
    """The end of a span. It holds the sample's length, because a `slice` takes no attributes."""

    planned_length: int


def span_of(start: int, stop: int, length: int | None = None) -> slice:
    """A span. With the `length` that the plan has for the whole sample, the dataset can check its own against that."""
    if length is not None:
        stop = _Stop(stop)
        stop.planned_length = length
    return slice(start, stop)


_ALWAYS = ("seed", "epoch", "filler")


def _rebuilt(index: int, attributes: Mapping[str, Any]) -> Draw:
    draw = int.__new__(Draw, index)
    draw.__dict__.update(attributes)
    return draw


def draws_of(
    indices: Sequence[int], seeds: Sequence[int], epoch: int, real: int, fields: Mapping[str, Sequence[Any]]
) -> list[Draw]:
    """A batch's draws. The first `real` of them are not fillers."""
    new = int.__new__
    draws = [new(Draw, index) for index in indices]
    for draw, seed in zip(draws, seeds):
        draw.seed, draw.epoch = seed, epoch
    for draw in draws[real:]:
        draw.filler = True
    for name, values in fields.items():
        for draw, value in zip(draws, values):
            draw.__dict__[name] = value
    return draws


def fields_of(index: object) -> dict[str, Any]:
    """What a plan has attached to an index."""
    return {k: value for k, value in vars(index).items() if k not in _ALWAYS} if isinstance(index, Draw) else {}


def field_names(names: Iterable[str]) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        taken = name in _ALWAYS or (name not in ("scale", "span") and hasattr(Draw, str(name)))
        if taken or not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
            raise ValueError(
                f"A field cannot be called {shown(name)}. Choose a name that could be an attribute, and that a Draw "
                "does not have already."
            )
    return names

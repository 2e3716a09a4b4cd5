"""What a plan promises of each batch, and the one place that says what would break each promise."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from ..arguments import MAX_SAMPLES, integer, shown
from ..environment import warn


class Promise(NamedTuple):
    """What each batch of a plan holds. Whatever would cut, join, repeat or regroup the batches looks at these first.

    Attributes:
        name: "proportions", "one key", "distinct keys", "rows that fit", "token budget", "like lengths", "parts",
            "copies" or "few files".
        keys: What the promise is about, for messages: "classes", "tasks".
        run: It holds for each block of this many batches together. So a `merge` that divides this number keeps it.
            For "few files", it is the number of readers that take the batches in turn.
        only_warns: What may break it with a warning: "merge", "split", "repeat" or "regroup". The others raise.
        whole_runs: As a child of `Interleaved` or `Zipped`, the plan has its last block filled up from the start of the
            same epoch. With False, the next epoch's batches fill it. Pass that only if they cannot do harm.
        plan: The name of the plan that makes it. `Plan` fills it in.
        own_fillers: Whether a filler batch repeats the rank's previous batch, and not one from the epoch's start. That
            is so only if all of a plan's promises ask for it. `tail="even"` may then cut the batches, even if the plan
            objects to `split`.
    """

    name: str
    keys: str = "keys"
    run: int = 1
    only_warns: tuple[str, ...] = ()
    whole_runs: bool = True
    plan: str = ""
    own_fillers: bool = False

    @property
    def needs_whole_batches(self) -> bool:
        """Whether a piece of a batch would not keep it."""
        return self.name == "proportions" or "split" in _HARMS[self.name]


class Objection(NamedTuple):
    """An option that would break a plan's guarantee, for a guarantee that no `Promise` describes.

    Attributes:
        option: "merge", "split", or "drop" for `tail="drop"`. Or "repeat" for `Tiled`, or "regroup" for a
            `RegroupingPlan`. An objection to "merge" alone refuses "regroup" too.
        reason: The text that follows the option in the message. For "merge=2 would mix the tasks. Pass merge=1.", it is
            everything from "would" on.
        fatal: Whether that option raises. Otherwise it warns.
        harmless: A `merge` or `split` that divides this number is accepted.
    """

    option: str
    reason: str
    fatal: bool = False
    harmless: int = 1


# For each promise, what else breaks it, and how. Regrouping breaks them all.
_HARMS = {
    "proportions": {},
    "one key": {"merge": "would put several {keys} in a batch of {plan}"},
    "distinct keys": {
        "merge": "may put {keys} of {plan} twice in a batch",
        "split": "leaves fewer distinct keys in each rank's batch of {plan}, and may separate a key's samples",
        "repeat": "puts {keys} of {plan} twice in a batch",
    },
    "rows that fit": {
        "merge": "gives more rows than {plan} promises",
        "split": "cuts the rows of {plan} apart",
        "repeat": "gives more rows than {plan} promises",
    },
    "token budget": {
        "merge": "joins batches of {plan}, so max_tokens does not hold",
        "repeat": "enlarges the batches of {plan}, so max_tokens does not hold",
    },
    "like lengths": {"merge": "joins batches of {plan} whatever their lengths, so padding grows"},
    "parts": {
        "merge": "joins batches of {plan}, so a child's samples are not together, and only step.parts finds them",
        "split": "gives the children of {plan} to different ranks",
    },
    "copies": {"split": "may give the copies of a sample in a batch of {plan} to different ranks"},
    "few files": {},
}
_OF_BLOCKS = ("one key", "like lengths", "distinct keys")
_REGROUPS = "would move samples between batches, but {plan} promises which samples share a batch"
_WAYS_OUT = {
    "merge": "Pass merge=1, and accumulate gradients over steps instead.",
    "split": "Pass split=1, and give the plan smaller batches instead.",
    "repeat": "Repeat the samples in your training step instead.",
    "regroup": "Wrap a plan that promises nothing of its batches, such as Shuffled or Weighted.",
}
EVERY_CHANGE = tuple(_WAYS_OUT)
_OPTIONS = (*EVERY_CHANGE, "drop", "even", "pad", "pad_full", "uneven")


def checked_promises(promises: Iterable[Promise], plan: str) -> list[Promise]:
    checked = []
    for promise in promises:
        if not isinstance(promise, Promise) or promise.name not in _HARMS:
            raise ValueError(f"promises holds {shown(promise)}. Pass Promise(name), with one of {list(_HARMS)}.")
        if not set(promise.only_warns) <= set(EVERY_CHANGE):
            raise ValueError(f"only_warns is {shown(promise.only_warns)}. Pass a tuple of some of {EVERY_CHANGE}.")
        checked.append(
            promise._replace(
                run=integer("run", promise.run, 1, MAX_SAMPLES),
                only_warns=tuple(promise.only_warns),
                plan=promise.plan or plan,
            )
        )
    return checked


def broken_by_a_cut(promises: Iterable[Promise]) -> str | None:
    """The name of a promise that is broken if a step takes batches from two aligned blocks. Others only lose speed."""
    return next((one.name for one in promises if one.run > 1 and one.name in ("one key", "distinct keys")), None)


def checked_objections(objections: Iterable[Objection], plan: str) -> list[Objection]:
    checked = list(objections)
    options = {objection.option for objection in checked}
    for option in options.difference(_OPTIONS):
        raise ValueError(f"{plan} objects to {shown(option)}, which is no option. Use one of {_OPTIONS}.")
    if "merge" in options and "regroup" not in options:
        checked.append(no_regrouping(plan))
    return checked


def no_regrouping(plan: str) -> Objection:
    return Objection("regroup", f"{_REGROUPS.format(plan=plan)}. {_WAYS_OUT['regroup']}", fatal=True)


def softened(promise: Promise) -> Promise:
    """The promise as it holds under a wrapper that may have changed the batches. Only regrouping can still raise."""
    return promise._replace(only_warns=tuple(dict.fromkeys((*promise.only_warns, "merge", "split", "repeat"))))


def objections_of(promise: Promise) -> Iterator[Objection]:
    """Each change that would break the promise."""
    for option, harm in {**_HARMS[promise.name], "regroup": _REGROUPS}.items():
        harmless = promise.run if option == "merge" else 1
        way_out = f"Pass a merge that divides {harmless}." if harmless > 1 else _WAYS_OUT[option]
        if option == "merge" and promise.name in _OF_BLOCKS:
            way_out += " If the plan takes align, you can make that a multiple of merge."
        harm = harm.format(plan=promise.plan, keys=promise.keys)
        reason = f'{harm}. That breaks the promise "{promise.name}". {way_out}'
        yield Objection(option, reason, option not in promise.only_warns, harmless)


def check_change(objections: Iterable[Objection], changes: dict[str, tuple[str, int]]) -> None:
    """Raise or warn if one of these changes would break a plan's guarantee.

    Args:
        objections: The plan's, which include those that come from its promises.
        changes: For each option in use, how the user wrote it, and its amount. The amount is 0 if it has none.
    """
    for objection in sorted(objections, key=lambda objection: not objection.fatal):
        if objection.option in changes:
            written, amount = changes[objection.option]
            if not amount or objection.harmless % amount:
                if objection.fatal:
                    raise ValueError(f"{written} {objection.reason}")
                warn(f"{written} {objection.reason}")

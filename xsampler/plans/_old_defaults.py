"""A run keeps the defaults that it began with.

Two defaults of 0.3.0 gave other batches: `version` was 1, and a child in a config had the seed 0. A plan that relies on
one of them has several *forms*. A state holds the arguments of every plan inside it, so it shows which form it had.
"""

from __future__ import annotations

import collections
import copy
import json
import types
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping

from ..ragged import arange
from .contract import fingerprint_of

if TYPE_CHECKING:
    from .base import Plan


def as_saved(plan: Plan, parts: Mapping[str, str], is_old: bool) -> Plan:
    """The plan in the form that it had in the state with these fingerprint parts. The plan itself does not change.

    If the run began with the old defaults, which `is_old` says, plans that are not in the state take those too.
    """
    built = plan._as_built or plan
    if not is_old and built.traits.fingerprint_parts == parts:
        return built
    nodes = dict(_walk(built))
    today = set(map(_own_text, nodes.values()))
    texts = {path: _text(own) for path, own in _by_path(parts).items()}
    known = set(texts.values())
    matched = {path: _match(node, texts.get(path), known, today) for path, node in nodes.items()}
    if not is_old and all(form in (None, nodes[path]) for path, form in matched.items()):
        return built
    twin = copy.copy(_rebuilt(built, "", lambda path: matched[path] or _forms(nodes[path])[-1]))
    twin._as_built = built
    _check_replaced(twin, built)
    return twin


def _forms(plan: Plan) -> list[Plan]:
    """Today's form comes first, and the oldest comes last."""
    forms = [plan, plan._with_seed_0] if plan._with_seed_0 else [plan]
    return forms + [_as_version_1(form) for form in forms if form._version_is_default]


def _as_version_1(plan: Plan) -> Plan:
    twin: Any = copy.copy(plan)
    twin._version = 1
    _set_parts(twin, {name: text for name, text in plan.traits.fingerprint_parts.items() if name != "version"})
    return twin  # type: ignore[no-any-return]


def _match(plan: Plan, at_its_path: str | None, known: set[str], today: set[str]) -> Plan | None:
    """The form that the state has at the same path. After a reblend, it may be at another path."""
    forms = {_own_text(form): form for form in _forms(plan)}
    if at_its_path in forms:
        return forms[at_its_path]
    return next((form for text, form in forms.items() if text in known and (form is plan or text not in today)), None)


def _rebuilt(plan: Plan, path: str, form_at: Callable[[str], Plan]) -> Plan:
    form = form_at(path)
    old = form.traits.children
    new = [_rebuilt(child, f"{path}{name}.", form_at) for name, child in zip(plan._child_names, old)]
    changed = {id(before): after for before, after in zip(old, new) if before is not after}
    if not changed:
        return form
    twin = copy.copy(form)
    vars(twin).update(_replaced(vars(twin), changed))
    twin._traits = form.traits._replace(children=tuple(new))
    parts = dict(form.traits.fingerprint_parts)
    for name, before, after in zip(plan._child_names, old, new):
        for inner in before.traits.fingerprint_parts:
            del parts[f"{name}.{inner}"]
        parts.update({f"{name}.{inner}": text for inner, text in after.traits.fingerprint_parts.items()})
    _set_parts(twin, parts)
    return twin


def _replaced(value: Any, changed: Mapping[int, Plan]) -> Any:
    """The value with the new children in place of the old. A user's wrapper may keep them under any name."""
    if isinstance(value, types.MethodType) and id(value.__self__) in changed:
        return types.MethodType(value.__func__, changed[id(value.__self__)])
    if type(value) not in (list, tuple, dict):
        return changed.get(id(value), value)
    old = list(value.values() if isinstance(value, dict) else value)
    new = [_replaced(entry, changed) for entry in old]
    if all(before is after for before, after in zip(old, new)):
        return value
    return dict(zip(value, new)) if isinstance(value, dict) else type(value)(new)


def _check_replaced(twin: Plan, built: Plan) -> None:
    """Raise if the twin still reads a plan that was replaced, as it does when a wrapper keeps a child in a closure."""
    kept = {id(node) for _, node in _walk(twin)}
    replaced = [node for path, node in _walk(built) if path and id(node) not in kept]
    if not replaced:
        return
    built.forget_epoch()
    twin.open_epoch(0).take(arange(1))
    for node in reversed(replaced):
        if node._recent:
            raise ValueError(
                f"This run began with older defaults, but a wrapper hides its {type(node).__name__}, so that plan "
                "cannot take them. Keep the child in an attribute of the wrapper, or build it with version=1."
            )


def _set_parts(plan: Plan, parts: dict[str, str]) -> None:
    plan._traits = plan.traits._replace(fingerprint_parts=parts)
    plan._fingerprint = fingerprint_of(parts)


def _walk(plan: Plan, path: str = "") -> Iterator[tuple[str, Plan]]:
    yield path, plan
    for name, child in zip(plan._child_names, plan.traits.children):
        yield from _walk(child, f"{path}{name}.")


def _by_path(parts: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Each plan's own arguments, by a path such as "plans[0].plan."."""
    plans: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for name, text in parts.items():
        path, dot, own = name.rpartition(".")
        plans[path + dot][own] = text
    return plans


def _own_text(plan: Plan) -> str:
    return _text(_by_path(plan.traits.fingerprint_parts)[""])


def _text(own: Mapping[str, str]) -> str:
    return json.dumps(own, sort_keys=True)

"""The figures of one epoch, and their text."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import MAX_SAMPLES, integer, printable
from ..draw import fields_of
from ..plans.block_shuffled import BlockShuffled, files_and_room
from ..plans.remapped import Remapped
from ..stream.share import Share
from ..stream.standalone import Stream
from ..verify.busy import Loads
from ..verify.file_loads import loads_per_file
from .source import Classes

_MOST_SAMPLES = 2 * 10**7  # If an epoch has more samples, only its first steps are counted.
_MOST_WITH_SPANS = 5 * 10**4  # Those are slower to find.
_CLASSES_SHOWN = 20
_WORTH_ALIGNING = 0.05  # of the time, spent waiting


def figures_of(shares: list[Share], dataset_size: int, classes: Classes | None) -> dict[str, Any]:
    """What `--json` prints. Steps and fillers are exact at any size."""
    plan, layout = shares[0].plan, shares[0].layout
    step_size = (plan.batch_size or len(plan.batch(shares[0].position.epoch, 0))) * layout.merge * layout.world_size
    most = _MOST_WITH_SPANS if "span" in plan.traits.fields else _MOST_SAMPLES
    counted = min(shares[0].stop, max(1, most // step_size) * layout.echo)
    drawn = np.concatenate([share.real_samples(counted) for share in shares])
    drawn.sort()
    copies = np.diff(np.flatnonzero(np.concatenate([[True], drawn[1:] != drawn[:-1], [True]])))
    figures = {
        "fingerprint": plan.fingerprint,
        "dataset_size": dataset_size,
        "batch_size": plan.batch_size,
        "batches": len(plan),
        "epoch": shares[0].position.epoch,
        "steps_per_rank": [share.length for share in shares],
        "updates": shares[0].update_of(shares[0].stop - 1) - shares[0].update_of(0) + 1,
        "batches_in_last_update": _batches_in_last_update(shares[0]),
        "fillers": sum(map(_fillers, shares)),
        "steps_counted": counted,
        "samples_drawn": len(drawn),
        "distinct_samples": len(copies),
        "coverage": len(copies) / dataset_size,
        "repeats": len(drawn) - len(copies),
        "most_copies": int(copies.max()),
        "pieces": "span" in plan.traits.fields,
        "classes": None,
    }
    figures.update(_figures_of_files(shares, counted))
    if classes:
        draws = np.bincount(classes.of(drawn), minlength=len(classes.names)).tolist()
        figures["classes"] = [
            {"name": name, "samples": size, "draws": count, "before": size / dataset_size, "after": count / len(drawn)}
            for name, size, count in zip(classes.names, classes.counts.tolist(), draws)
        ]
    return figures


def _figures_of_files(shares: list[Share], steps: int) -> dict[str, Any]:
    plan = shares[0].plan
    while len(plan.traits.children) == 1 and not isinstance(plan, Remapped):
        plan = plan.traits.children[0]
    if not isinstance(plan, BlockShuffled):
        return {}
    ends, room = files_and_room(plan, len(shares), shares[0].layout.merge, shares[0].layout.split)
    loads = loads_per_file((share.real_samples(steps) for share in shares), ends, room)
    return {"files": len(ends), "room": room, "loads_per_file": loads}


def _batches_in_last_update(share: Share) -> int | None:
    updates = share.counter.updates
    return len(updates.at(share.position.epoch, share.consumed_before(share.stop - 1))[1]) if updates else None


def figures_of_update(stream: Stream, number: int, classes: Classes | None) -> dict[str, Any]:
    """The samples of one update, for looking into a loss spike."""
    stream.skip(integer("--update", number, 0, MAX_SAMPLES))
    step = stream.step(stream.start_step)
    indices = step.update_indices
    figures = {"update": step.update, "epoch": step.epoch, "first_step": step.index, "indices": indices}
    figures["classes"] = classes and [classes.names[k] for k in classes.of(np.array(indices)).tolist()]
    figures["fields"] = [{k: _plain(value) for k, value in fields_of(index).items()} for index in indices]
    return figures


def _plain(value: Any) -> Any:
    return [value.start, value.stop] if isinstance(value, slice) else value


def text_of_update(figures: dict[str, Any]) -> str:
    lines = [
        f"update {figures['update']:,} has {len(figures['indices']):,} samples, and begins at step "
        f"{figures['first_step']:,} of epoch {figures['epoch']:,}"
    ]
    for place, index in enumerate(figures["indices"]):
        fields = [f"{name}={value}" for name, value in figures["fields"][place].items()]
        lines.append(
            "  ".join([f"{index:14}", *fields, *map(printable, (figures["classes"] or [])[place : place + 1])])
        )
    return "\n".join(lines)


def figures_of_loads(loads: Loads, shares: list[Share], tokens_per_batch: int) -> dict[str, Any]:
    """`padding` is what one rank wastes within its batches. `busy` counts the wait for the slowest rank too."""
    room = tokens_per_batch * np.count_nonzero(loads.work) if tokens_per_batch else loads.work.sum()
    waiting = 1 - loads.work.sum() / max(len(shares) * loads.work.max(axis=0).sum(), 1e-300)
    step = -(-len(shares) * shares[0].layout.merge // shares[0].layout.split)
    helps = waiting > _WORTH_ALIGNING and shares[0].plan.traits.align % step
    padding = float(1 - loads.tokens.sum() / room) if room else 0.0
    return {"padding": padding, "busy": loads.busy(), "suggested_align": step if helps else None}


def _fillers(share: Share) -> int:
    """The number of fillers. Only the last steps have any. Echoes are not counted."""
    last = range(share.stop - 1, -1, -share.layout.echo)[: share.layout.split]
    return sum(len(share.indices(index)) - share.num_real(index) for index in last)


def text_of(figures: dict[str, Any]) -> str:
    steps, size = figures["steps_per_rank"], figures["batch_size"] or "varying size"
    counts = " to ".join(f"{count:,}" for count in sorted({min(steps), max(steps)}))
    rows = {
        "plan": f"{figures['plan']}, {figures['batches']:,} batches of {size}, epoch {figures['epoch']}",
        "dataset": f"{figures['dataset_size']:,} samples",
        "steps per rank": f"{counts} on {len(steps):,} rank{'s' * (len(steps) > 1)}",
        "fillers": f"{figures['fillers']:,} samples",
    }
    if figures["batches_in_last_update"]:
        rows["updates"] = f"{figures['updates']:,}; the last has {figures['batches_in_last_update']:,} batches"
    if figures["steps_counted"] < max(steps):
        rows["counted below"] = f"the first {figures['steps_counted']:,} steps only"
    rows["coverage"] = f"{figures['coverage']:.1%} ({figures['distinct_samples']:,} distinct samples)"
    if figures["pieces"]:
        rows["pieces"] = f"{figures['samples_drawn']:,}, up to {figures['most_copies']:,} of a sample"
    else:
        rows["repeats"] = f"{figures['repeats']:,} of {figures['samples_drawn']:,} draws"
        rows["repeats"] += f", up to {figures['most_copies']:,} copies of a sample" * bool(figures["repeats"])
    if "files" in figures:
        rows["loads"] = (
            f"{figures['loads_per_file']:.3f} for each of {figures['files']:,} files, with room for "
            f"{figures['room']:,} on each rank"
        )
    if "busy" in figures:
        rows["padding"], rows["ranks busy"] = f"{figures['padding']:.1%}", f"{figures['busy']:.1%}"
        if figures["suggested_align"]:
            wrapper = "--plan Aligned " * (figures["plan"] == "Chunked")  # It takes no align of its own.
            rows["ranks busy"] += f"; they wait for each other, so try {wrapper}--align {figures['suggested_align']}"
    lines = [f"{name:16}{value}" for name, value in rows.items()]
    return "\n".join(
        lines + (_class_lines(figures["classes"]) if figures["classes"] and "files" not in figures else [])
    )


def _class_lines(classes: list[dict[str, Any]]) -> list[str]:
    def line(entry: dict[str, Any]) -> str:  # The name comes last, where its width upsets no column.
        percents = "".join(f"{100 * entry[key]:9.3g}%" for key in ("before", "after"))
        return f"{entry['samples']:14,}{entry['draws']:12,}{percents}  {printable(entry['name'])}"

    unused = sum(not entry["draws"] for entry in classes)
    lines = [f"{'classes':16}{len(classes):,}" + (f", of which {unused:,} are never drawn" if unused else ""), ""]
    lines.append(f"{'samples':>14}{'draws':>12}{'before':>10}{'after':>10}  class")
    if len(classes) <= _CLASSES_SHOWN:
        return lines + [line(entry) for entry in classes]
    by_size, ends = sorted(classes, key=lambda entry: -entry["samples"]), _CLASSES_SHOWN // 4
    gap = f"{'':14}({len(classes) - 2 * ends:,} classes between; --json lists all)"
    return [*lines, *map(line, by_size[:ends]), gap, *map(line, by_size[-ends:])]

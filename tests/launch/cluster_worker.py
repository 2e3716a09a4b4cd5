"""One rank of a job that is told no rank. It writes down what it gets."""

import json
import sys
from pathlib import Path

import xsampler as xs
from tests.catalog import OwnIndices, flat, labels_of
from tests.launch.sides import SIDES, append

LABELS = labels_of([200, 120, 60, 20, 3])
PLAN, SOURCE = xs.Balanced(LABELS, 4, proportions="sqrt", num_batches=77), OwnIndices(len(LABELS))
EVALUATED_SIZES = [1, 2, 7, 24, 25, 96, 101]


def refusal(sampler):
    try:
        sampler.check_ranks()
    except RuntimeError as error:
        return str(error)


def main(side, out, state_file=None):
    sampler, results = side.sampler(PLAN), {}
    side.init()
    rank = sampler.rank
    if state_file:
        state = side.through_file(json.loads(Path(state_file).read_text()), Path(out, f"state-{rank}"))
        for merge in (1, 2):
            sampler = side.sampler(PLAN, merge=merge)
            sampler.restore(state)
            sampler.check_ranks()
            steps = [pair for _ in sampler.epochs(2) for pair in side.batches(SOURCE, sampler)]
            results[f"merge={merge}"] = [[batch, step.num_real] for step, batch in steps]
    else:
        trace, results["batches"] = xs.Trace(Path(out, "trace")), []
        for _ in sampler.epochs(2):
            for step, batch in side.batches(SOURCE, sampler):
                trace.record(step, batch)
                results["batches"].append(batch)
        results["state"] = sampler.step(2).checkpoint()
        grouped = side.sampler(PLAN, group=side.group(rank))
        results["group"] = [grouped.rank, grouped.world_size, refusal(grouped)]
        moved = side.sampler(PLAN)
        moved.set_epoch(int(rank == 5))
        reweighted = side.sampler(PLAN)
        reweighted.set_plan(xs.Weighted([1 + (rank == 6), 1], 1, num_samples=8))
        results["refusals"] = {
            "none": refusal(sampler),
            "seed": refusal(side.sampler(xs.Shuffled(99, 2, seed=rank))),
            "labels": refusal(side.sampler(xs.Balanced(LABELS[:: -1 if rank == 3 else 1], 4))),
            "epoch": refusal(moved),
            "weights": refusal(reweighted),
        }
        if hasattr(sampler, "num_shards"):
            shards = [(1, 0), (2, rank // 4), (2, 0)]
            results["shared"] = [refusal(side.sampler(PLAN, num_shards=count, shard_id=own)) for count, own in shards]
    results["evaluation"] = []
    for size in EVALUATED_SIZES:
        sampler = side.sampler(xs.Sequential(size, 4), tail="pad_full")
        steps = list(side.batches(OwnIndices(size), sampler))
        by_rank = side.gather([index**2 for index in flat(batch for _, batch in steps)], sampler)
        own_sum = sum(index**2 for step, batch in steps for index in batch[: step.num_real])
        results["evaluation"].append([xs.in_dataset_order(sampler.plan, by_rank).tolist(), own_sum])
    if hasattr(side, "model_eval"):
        results["model_eval"] = side.model_eval()
    append(Path(out, f"{rank}.json"), results)


if __name__ == "__main__":
    side = SIDES[sys.argv[1]]()
    main(side, *sys.argv[2:])
    side.end()

"""Random chains of bans, growths, new row lengths, blends, skips and resizes, against a slow model.

Two jobs go through each chain. The *plain* job bans nothing, and trains what the other skips. The model checks that it
uses up each source before it repeats any token. The *real* job must equal it, but for the bans and the skips. And
`explain` must equal what the real job has yielded.
"""

import itertools
import json
import random

import pytest

import xsampler as xs

pytestmark = pytest.mark.filterwarnings("ignore::xsampler.SamplerWarning")


class Source:
    """`left` holds the (sample, token) pairs that its epoch still owes."""

    def __init__(self, rng, seed, kind):
        self.rng, self.seed, self.kind = rng, seed, kind
        self.lengths, self.banned, self.left = [], set(), set()
        self.size, self.rows, self.align = 12, rng.randint(1, 2), rng.choice([1, 1, 2])
        self.grow(rng.randint(20, 50))
        self.cut()

    def tokens(self, start=0):
        return {(i, token) for i in range(start, len(self.lengths)) for token in range(self.lengths[i])}

    def grow(self, count):
        low, high = {"shuffled": (1, 1), "packed": (1, 12), "split": (1, 30), "chunked": (0, 30)}[self.kind]
        self.lengths += [self.rng.randint(low, high) for _ in range(count)]
        self.left |= self.tokens(len(self.lengths) - count)

    def cut(self):
        if self.kind == "shuffled":
            self.size = self.rng.randint(1, 6)
        elif self.kind == "chunked":
            self.size, self.rows = self.rng.choice([5, 8, 16, 21]), self.rng.randint(1, 3)
        self.end_epoch_if_used_up()

    def end_epoch_if_used_up(self):
        if len(self.left) < (self.size * self.rows if self.kind == "chunked" else 1):
            self.left = self.tokens()

    def plan(self):
        if self.kind == "shuffled":
            return xs.Shuffled(len(self.lengths), self.size, seed=self.seed)
        if self.kind == "chunked":
            return xs.Chunked(self.lengths, self.size, rows=self.rows, seed=self.seed)
        options = {"rows": self.rows, "align": self.align, "too_long": "split" if self.kind == "split" else "error"}
        return xs.Packed(self.lengths, self.size, seed=self.seed, **options)

    def train(self, draws):
        tokens = [(i, token) for i, span in draws for token in (range(*span) if span else range(self.lengths[i]))]
        assert self.kind != "chunked" or len(tokens) == self.size * self.rows
        assert self.kind == "shuffled" or len(tokens) <= self.size * self.rows
        for token in tokens:
            self.left.remove(token)
        self.end_epoch_if_used_up()


class Life:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.is_blend = rng.random() < 0.6
        kinds = rng.choice([["shuffled"], ["shuffled", "packed", "split", "chunked"], ["chunked"]])
        self.pool = [Source(rng, number, rng.choice(kinds)) for number in range(3 if self.is_blend else 1)]
        self.ramp = rng.choice([None, 4, {0: 4, 5: 8}])
        self.align = rng.choice([1, 2])
        self.log, self.jobs = [], [None, None]
        self.blend()
        self.resize()
        self.restart()

    def blend(self):
        rng = self.rng
        self.sources = [*rng.sample(self.pool[1:], rng.randint(0, len(self.pool) - 1)), self.pool[0]]
        rng.shuffle(self.sources)
        self.mix = {
            "proportions": [rng.choice([1, 2, 0.3]) for _ in self.sources],
            "num_batches": 2 * rng.randint(4, 20),
        }

    def resize(self):
        self.options = {"world_size": self.rng.choice([1, 2, 4]), "tail": self.rng.choice(["even", "pad"])}
        if not self.is_blend and self.pool[0].kind == "shuffled" and self.rng.random() < 0.5:
            self.options = {"world_size": 2, "merge": 2, "tail": self.rng.choice(["even", "pad_full"])}

    def restart(self, **how):
        plans = [source.plan() for source in self.sources]
        plan = xs.Interleaved(plans, align=self.align, **self.mix) if self.is_blend else plans[0]
        self.offsets = [0, *itertools.accumulate(len(source.lengths) for source in self.sources)]
        for number, old in enumerate(self.jobs):
            states = {json.dumps(rank.checkpoint()) for rank in old or ()}
            assert len(states) <= 1
            options = {**self.options, "seeded": True, "batches_per_update": self.ramp}
            self.jobs[number] = [xs.Stream(plan, rank=rank, **options) for rank in range(options["world_size"])]
            for rank, state in itertools.product(self.jobs[number], states):
                rank.restore(json.loads(state), **how)
        self.loops = [[rank.run(epochs=10**6) for rank in job] for job in self.jobs]

    def locate(self, draw):
        number = sum(draw >= offset for offset in self.offsets) - 1
        span = getattr(draw, "span", None)
        return self.sources[number], int(draw) - self.offsets[number], span and (span.start, span.stop)

    def plain_step(self):
        pairs = [next(loop) for loop in self.loops[0]]
        for step, batch in pairs:
            draws = list(map(self.locate, batch[: step.num_real]))
            for part in [draws] if draws and draws[0][0].kind != "shuffled" else [[draw] for draw in draws]:
                part[0][0].train([draw[1:] for draw in part])
        return pairs

    def train(self):
        """One update."""
        trained = []
        while True:
            for (plain, whole), (step, batch) in zip(self.plain_step(), [next(loop) for loop in self.loops[1]]):
                assert (step.update, step.global_index, step.epoch) == (plain.update, plain.global_index, plain.epoch)
                kept = [draw for draw in whole[: plain.num_real] if not self.is_banned(draw)]
                assert [(*self.locate(draw), draw.seed) for draw in batch[: step.num_real]] == [
                    (*self.locate(draw), draw.seed) for draw in kept
                ]
                assert batch and not any(map(self.is_banned, batch)) and step.indices == batch
                assert self.options["tail"] != "pad_full" or len(batch) == len(whole)
                self.log += [(step.update, step.epoch, step.rank, *self.locate(draw)) for draw in kept]
                trained += kept
            if step.ends_update:
                assert sorted(step.update_indices) == sorted(trained)
                return step

    def is_banned(self, draw):
        source, index, _ = self.locate(draw)
        return index in source.banned

    def explained(self, **question):
        entries = self.jobs[1][-1].explain(**question)
        for entry in entries if self.is_blend else ():
            assert (self.sources[entry.source], entry.index_in_source) == self.locate(entry.index)[:2]
        return [(*e[:3], *self.locate(e.index)[:2], e.span and (e.span.start, e.span.stop)) for e in entries]


@pytest.mark.parametrize("seed", [*range(14), 33])
def test_nothing_is_lost_or_repeated_and_explain_is_what_was_yielded(seed):
    life = Life(seed)
    rng, last = life.rng, life.train()
    for event in rng.choices(["ban", "grow", "grow", "cut", "blend", "skip", "resize", "restart"], k=10):
        source, skipped, layout = rng.choice(life.sources), 0, life.options
        if event == "ban":
            indices = rng.sample(range(len(source.lengths)), 3)
            source.banned.update(indices)
            for rank in life.jobs[1]:
                rank.ban([life.offsets[life.sources.index(source)] + index for index in indices])
        elif event == "skip":
            skipped = rng.randint(1, 4)
            for rank in life.jobs[1]:
                rank.skip(skipped)
            for _ in range(skipped):
                while not life.plain_step()[0][0].ends_update:
                    pass
        else:
            if event == "grow":
                source.grow(rng.randint(1, 30))
            elif event != "restart":
                getattr(source if event == "cut" else life, event)()
            life.restart(adapt=event in ("grow", "cut"), reblend=event == "blend")
        for _ in range(rng.choice([0, 1, 1, 2, 5]) or (skipped or layout is not life.options) > 0):
            step = life.train()
            assert step.update == last.update + 1 + skipped or (layout is not life.options and not life.ramp)
            last, skipped, layout = step, 0, life.options

    life.train()
    life.restart()
    for update in range(max(entry[0] for entry in life.log) + 1):
        wanted = [entry for entry in life.log if entry[0] == update]
        try:
            assert life.explained(update=update) == wanted
        except ValueError as error:
            assert not wanted or len(life.sources) < len(life.pool), error
    if len(life.sources) == len(life.pool):
        for index in rng.sample(range(life.offsets[-1]), 4):
            assert life.explained(sample=index) == [one for one in life.log if one[3:5] == life.locate(index)[:2]]

"""A sampler's passes in torch's loaders: the checks at their start, and the state that torchdata saves."""

from __future__ import annotations

import functools
from typing import Any, Iterable, Iterator, Mapping

import torch.utils.data

from xsampler.backend import BaseStream, Feed, Pass, Requests, State, needs_draws

from . import generator, internals, ranks, trainer_internals
from .gathering import correct_gathering
from .regrouping import check_keeps_batches


class BatchFeed(Feed):
    reports_passes = True
    arguments = "batch_sampler=sampler"  # how a loader takes this sampler

    def requests(self) -> Batches:
        return Batches(self, None, by_loader=True)

    def iterate(self) -> Batches:
        """A pass for whoever is calling `iter(sampler)`."""
        if self.stream.world_size > 1:
            trainer_internals.refuse_second_sharding(self.stream)
        loader = internals.opening_loader(self.stream)
        if loader:
            trainer_internals.follow_lightning(self.stream)
            generator.lend(loader.loader(), self)
            self.check_dataset(loader.dataset)
            self.check_workers(loader.workers)
        return Batches(self, loader, by_loader=loader is not None or internals.is_asked_by_a_loader())

    def is_loader(self, thing: object) -> bool:
        return internals.is_loader(thing)

    def check_loader(self, loader: Any) -> None:
        self.check_parts(internals.parts_of(loader))

    def check_parts(self, loader: internals.Parts) -> None:
        if isinstance(loader.dataset, torch.utils.data.IterableDataset):
            raise ValueError(
                "The loader's dataset is an IterableDataset, which takes no indices. So every rank would get the same "
                "rows. Use a dataset with __getitem__ and __len__. If it is too large to shuffle, see BlockShuffled."
            )
        own = loader.batch_sampler
        another = isinstance(own, BaseStream) or internals.is_stock_batch_sampler(own)
        if another and not internals.is_built_on(own, self.stream):
            raise ValueError(f"The loader does not use this sampler. Write DataLoader(data, {self.arguments}).")
        self.check_in_order(loader.in_order)
        reader = internals.reader_of(own, self.stream) if self.gives_indices else None
        if reader is not None and not internals.is_stock_batch_sampler(reader):
            check_keeps_batches(reader, self.stream, loader.dataset)

    def open_loader(self, loader: Iterable[Any]) -> Iterator[Any]:
        generator.lend(internals.without_progress_bar(loader), self)
        return iter(loader)


class IndexFeed(BatchFeed):
    gives_indices = True
    arguments = "sampler.batch_size, sampler=sampler"

    def check_batching(self, size: int, drops_short: bool) -> None:
        self.check_batch_size(size)
        if drops_short:
            self.allow_dropping()


class Batches(Requests):
    """One pass. It has the state that torchdata's StatefulDataLoader saves.

    If the sampler held that state, the loader would replay an old epoch.
    """

    def __init__(self, feed: BatchFeed, loader: internals.Parts | None, by_loader: bool) -> None:
        super().__init__(
            feed,
            loader.read_ahead if loader else 0,
            draws=bool(loader and needs_draws(loader.dataset)),
            by_loader=by_loader,
            check=loader and functools.partial(feed.check_parts, loader),
        )
        self._loader = loader

    def begin(self) -> Pass:
        generator.take_back()
        report = super().begin()
        assert self.share
        if self._loader:
            for wrapper in trainer_internals.accelerates_loaders(self.feed.stream):
                report.held = 1
                correct_gathering(wrapper, self.share)
        self._comparison = ranks.comparison_for(self.feed.stream)
        self.next_look = 1
        return report

    def look(self, report: Pass) -> None:
        """Check the trainer at the first batch. Compare the ranks in the next few, and then more and more rarely."""
        count, last = report.count, report.steps_left
        if count == 1 and self._loader and self.share:
            trainer_internals.check_lightning(self.feed.stream, self.share, stale=bool(report.fault))
        if self._comparison and not self._comparison.is_done and count <= last + 1:
            if count >= min(2, last):  # A peek is no reason to compare.
                self._comparison.step()
            self.next_look = max(count + 1, min(count * 5 // 4, last))

    def ran_out(self) -> None:
        """For a loader that asks no more: do what is left of `look`."""
        if self._loader and self.share and self.next_look == 1:
            trainer_internals.check_lightning(self.feed.stream, self.share, stale=False)
        if self._comparison and not self._comparison.is_done:
            self._comparison.step()
            self._comparison.step()

    def state_dict(self) -> State:
        if self.feed.just_skipped:
            return self.feed.state()
        share = self.share or self.feed.stream.share()
        return share.state_before(min(share.start + self.asked, share.stop))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        feed, stream = self.feed, self.feed.stream
        if feed.just_skipped:
            raise RuntimeError(
                "StatefulDataLoader restores its state only now, which would undo the skip. Call skip inside the loop "
                "over sampler.run(). Or save step.checkpoint(), and call sampler.restore in place of load_state_dict."
            )
        position = feed.adopt(state)
        if position.epoch >= stream.epoch or not stream.share(position).used_up:
            stream.restore(state)
        self.report = self.share = None


class Indices:
    """A pass that gives one index at a time."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._indices = self._one_by_one()
        self.state_dict = batches.state_dict

    def __iter__(self) -> Indices:
        return self

    def __next__(self) -> int:
        return next(self._indices)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._batches.load_state_dict(state)
        self._indices = self._one_by_one()

    def _one_by_one(self) -> Iterator[int]:
        report = self._batches.begin()
        self._batches.feed.check_first_batch(self._batches.feed.stream.share())
        for batch in self._batches:
            yield from batch
        # The loader now stops asking, though it has not delivered what its workers have read ahead.
        report.counter = internals.delivery_counter()
        self._batches.ran_out()

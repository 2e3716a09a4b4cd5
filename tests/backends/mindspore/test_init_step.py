"""`set_init_step` beside a restore, as MindFormers resumes. MindSpore then asks for the size between two hooks."""

import time

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import audio

import xsampler as xs
from tests.backends.mindspore.routes import RESUMING_ROUTES, ROUTES, build, iterator, rows
from tests.catalog import expected, flat

PLAN = xs.Shuffled(40, 4)
UNBROKEN = flat(expected(PLAN, epoch) for epoch in range(3))
pytestmark = [
    pytest.mark.skipif(not hasattr(ds.Dataset, "set_init_step"), reason="it came with MindSpore 2.2"),
    pytest.mark.parametrize("route", ROUTES),
]


def state_after(done):
    stream = xs.Stream(PLAN)
    stream.set_epoch((done - 1) // 10)
    return stream.step((done - 1) % 10).checkpoint()


def resumed(route, done, restored, source=None):
    sampler, dataset = build(PLAN, route, source)
    if restored:
        sampler.restore(state_after(done))
    dataset.set_init_step(done)
    return sampler, dataset


@pytest.mark.parametrize("debugging", [False, True])
@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("done", [3, 10, 13])
def test_an_iterator_goes_on_after_that_step_whether_or_not_the_size_is_cached(route, done, restored, debugging):
    if debugging and route not in RESUMING_ROUTES:
        pytest.skip("this MindSpore can neither skip in debug mode, nor run a part of an epoch")
    ds.config.set_debug_mode(debugging, [])
    for cached in (False, True):
        _, dataset = resumed(route, done, restored)
        assert not cached or dataset.get_dataset_size() == 10
        running = iterator(dataset, 3)
        assert rows(running) + rows(running) == UNBROKEN[done : done // 10 * 10 + 20]
        assert dataset.get_dataset_size() == 10


@pytest.mark.parametrize("restored", [False, True])
def test_the_real_queue_goes_on_after_that_step(route, restored):
    """`device_que` runs on a CPU, but nothing can read from it. So a last stage notes what is sent."""
    sent = []
    _, dataset = resumed(route, 13, restored)
    noted = dataset.map(lambda batch: sent.append(batch.tolist()) or batch, num_parallel_workers=1)
    card_queue = noted.device_que()
    card_queue.send(3)
    deadline = time.monotonic() + 30
    while UNBROKEN[-1] not in sent and time.monotonic() < deadline:
        time.sleep(0.01)
    card_queue.release()
    # MindSpore's own skip may stand after the last stage, which then sees the skipped steps too.
    assert sent[: sent.index(UNBROKEN[-1]) + 1] in [
        UNBROKEN[13:],
        *[UNBROKEN[10:]] * (not restored or route not in RESUMING_ROUTES),
    ]


def test_a_restore_after_the_iterator_was_made_is_refused(route):
    sampler, dataset = resumed(route, 13, restored=False)
    running = iterator(dataset, 3)
    sampler.restore(state_after(13))
    if route not in RESUMING_ROUTES:  # There, both ways of resuming skip the same steps.
        assert rows(running) == UNBROKEN[13:20]
        return
    with pytest.raises(ValueError, match="Restore the sampler first"):
        next(running)


def test_random_ops_still_differ_between_shards(route):
    ds.config.set_seed(1)
    source, seen = [np.arange(10**4, dtype=np.float32).reshape(100, 100)] * 40, []
    for shard in (0, 1):
        dataset = build(PLAN, route, source, num_shards=2, shard_id=shard)[1]
        dataset = dataset.map(audio.TimeMasking(True, 50), num_parallel_workers=1)
        dataset.set_init_step(5)
        seen.append(rows(iterator(dataset, 2)))
    assert seen[0] != seen[1]

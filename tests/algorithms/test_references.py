"""The fast kernels work in place on arrays. Each must agree with a slow version in plain Python integers."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xsampler.algorithms import constants
from xsampler.algorithms.buckets import by_length
from xsampler.algorithms.draws import Draws
from xsampler.algorithms.hashing import derive_key, hashes
from xsampler.algorithms.lanes import Lanes
from xsampler.algorithms.pairing import picked
from xsampler.algorithms.permutation import networks_of, walk
from xsampler.algorithms.sketch import sketch_of
from xsampler.algorithms.stretches import Stretches

PRIMES = [n for n in range(101, 2000) if all(n % divisor for divisor in range(2, n))]
keys = st.integers(0, 2**64 - 1)


def hashed(key, counter):
    state = (key + counter * 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def by_hash(values):
    """The positions, sorted by the bits of their values that a position does not take up."""
    return sorted(range(len(values)), key=lambda i: values[i] >> (len(values) - 1).bit_length())


def shuffle(n, key):
    return by_hash([hashed(key, i) for i in range(n)])


def reshuffle(n, key):
    return by_hash([hashed(key, i // 2) >> 32 * (i % 2) & 0xFFFFFFFF for i in range(n)])


def feistel(position, size, key):
    bits = (size - 1).bit_length()
    low_bits = bits // 2
    high_range = 2 ** (bits - low_bits) if bits > 40 else ((size - 1) >> low_bits | 1) + 1
    high, low = divmod(position, 2**low_bits)
    for turn in range(6):
        noise = ((high if turn % 2 else low) ^ (key + turn * (key >> 32 | 1)) % 2**32) * 0x21F0AAAD % 2**32
        noise = (noise ^ noise >> 15) * 0x735A2D97 % 2**32
        if turn % 2:
            low ^= noise >> (32 - low_bits)
        else:
            high = (high + noise // -(-(2**32) // high_range)) % high_range
    item = high * 2**low_bits + low
    return item if item < size else feistel(item, size, key)


def lanes(totals, width, key):
    """Each batch's (group, turn number) pairs, by laying out the whole epoch."""
    used = [group for group, total in enumerate(totals) if total]
    groups = [used[i] for i in shuffle(len(used), derive_key(key, "groups"))]
    line = [group for group in groups for _ in range(totals[group])]
    num_batches = len(line) // width
    num_blocks = math.ceil(num_batches / math.ceil(len(used) / width))
    start, num_long = derive_key(key, "start") % num_batches, num_batches % num_blocks
    counters, blocks = [itertools.count() for _ in totals], []
    for block in range(num_blocks):
        held = [group for place, group in enumerate(line, start) if place % num_batches % num_blocks == block]
        length, block_key = len(held) // width, hashed(derive_key(key, "blocks"), block)
        own = [groups[i] for i in reshuffle(len(groups), block_key) for _ in range(held.count(groups[i]))]
        places = range(len(own))
        if max(totals) > num_batches:  # A group's turns are numbered batch by batch, from the one that it begins in.
            places = sorted(places, key=lambda place: (place - own.index(own[place])) % length)
        turns = {place: (own[place], next(counters[own[place]])) for place in places}
        columns = shuffle(length, 2**64 - 1 - block_key)
        blocks.append([[turns[place] for place in range(column, len(own), length)] for column in columns])
    order = shuffle(num_long, derive_key(key, "long"))
    order += [num_long + i for i in shuffle(num_blocks - num_long, derive_key(key, "short"))]
    return [batch for block in order for batch in blocks[block]]


def stridden(position, length, noise):
    stride = PRIMES[(noise >> 48) * len(PRIMES) >> 16]
    return (position * (stride if length % stride else 1) + (noise >> 2)) % length


def draw(sizes, group, number, key, epoch, per_batch, exact, per_epoch):
    size, sure = sizes[group], per_epoch or sizes[group]
    shuffles, into = divmod(epoch, math.ceil(size / sure))
    if into * sure + sure > max(size, sure):
        width = 2 ** (sure.bit_length() // 2)
        row, column = divmod(number, width)
        number = column * (sure // width) + row if row < sure // width else number
    lap, position = divmod(number, size)
    crosses = not exact or size % per_batch
    if lap and (not crosses or per_batch - 1 <= size // 2):
        half = size // 2 if crosses else 0
        first, length = (half, size - half) if position >= half else (0, half)
        noise = hashed(hashed(derive_key(key, "laps", epoch), group), 2 * lap + (position >= half))
        moved = stridden(position - first, length, noise)
        position = first + (stridden(moved, length - 1, hashed(0, noise)) if moved < length - 1 else moved)
    group_key = hashed(hashed(derive_key(key, "draws"), group), shuffles)
    order = sorted(range(size), key=lambda i: hashed(group_key, i) >> 16 & 0xFFFFFFFF)
    return sum(sizes[:group]) + order[(position + into * sure) % size]


@given(keys, st.integers(0, 2**63 - 1))
def test_the_hash(key, counter):
    assert hashes(key, np.array([counter], dtype=np.int64)).tolist() == [hashed(key, counter)]


@pytest.mark.parametrize("size", [33, 4097, 10**6, 2**31, 2**32 + 1, 10**12, 2**40 + 1, 2**62])
@pytest.mark.parametrize("grouped", [False, True])
@settings(max_examples=5)
@given(keys)
def test_the_feistel_network(size, grouped, key):
    positions = [(size - 1) * k // 40 for k in range(41)]
    networks = networks_of(np.array([size], dtype=np.int64), np.array([key], dtype=np.uint64))
    items = walk(np.array(positions, dtype=np.int64), networks, np.zeros(41, dtype=np.int64) if grouped else None)
    assert items.tolist() == [feistel(position, size, key) for position in positions]


@given(st.lists(st.integers(0, 20), min_size=1, max_size=25), st.integers(1, 7), keys)
def test_the_lanes(totals, width, key):
    totals = [*totals, width - sum(totals) % width]
    turns = Lanes(np.array(totals, dtype=np.int64), width, key).take(np.arange(sum(totals) // width, dtype=np.int64))
    batches = [list(zip(*row)) for row in zip(turns.groups.tolist(), turns.numbers.tolist())]
    assert batches == lanes(totals, width, key)


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=3),
    st.tuples(keys, st.integers(0, 9), st.integers(1, 9), st.booleans()),
    st.integers(0, 40),
    st.booleans(),
)
def test_the_draws(sizes, options, per_epoch, listed):
    members, groups = np.arange(sum(sizes)) if listed else None, np.arange(len(sizes), dtype=np.int64)
    draws = Draws(np.array(sizes, dtype=np.int64), members, *options, np.full_like(groups, per_epoch))
    drawn = draws(np.repeat(groups, 50), np.tile(np.arange(50, dtype=np.int64), len(sizes)))
    assert drawn.tolist() == [draw(sizes, g, n, *options, per_epoch) for g in range(len(sizes)) for n in range(50)]


def test_the_constants_whose_effect_is_too_rare_for_a_pinned_batch_to_show():
    assert (constants.WEIGHT_BITS, constants.LOG_LAST_POWER) == (62, 21)


@pytest.mark.parametrize("shape", [(), (1, 5), (2, 3, 700)])
def test_a_sketch_holds_what_it_says(shape):
    values = np.random.RandomState(0).normal(0.1, 0.2, shape)
    sketch, centred = sketch_of(np.asarray(values)), np.asarray(values - np.mean(values))
    assert sketch[:3] == pytest.approx([np.mean(values), np.std(values), np.sqrt(np.mean(np.square(values)))])
    for axis, length in enumerate(shape):
        ramp = (2 * np.indices(shape)[axis] - (length - 1)) / max(1, length - 1)
        assert sketch.tilts[axis] == pytest.approx((ramp * centred).sum() / np.sqrt(centred.size))


def test_a_few_huge_values_do_not_make_a_sketchs_size():
    assert sketch_of(np.array([0, 0, 0, 0, 0.5, 0.5, 0.5, -1e9])).size == 50 and sketch_of(np.zeros(3)).size == 0


@pytest.mark.parametrize("seed", range(40))
def test_a_coin_picks_one_item_of_each_pair(seed):
    generator = np.random.RandomState(seed)
    takes_part = (generator.rand(2, generator.randint(1, 300)) < seed / 39).astype(np.uint8)
    takes_part[0, 0] ^= takes_part.sum() % 2 == 1
    coins = "".join(
        f"{byte:08b}" for word in hashes(seed, np.arange(5)).tolist() for byte in word.to_bytes(8, "little")
    )
    wanted = [pair[int(coin)] for pair, coin in zip(np.flatnonzero(takes_part).reshape(-1, 2), coins)]
    assert np.flatnonzero(picked(takes_part, seed)).tolist() == wanted


@pytest.mark.parametrize("length", [1, 2, 3, 13, 32, 45])
def test_the_turns_before_a_batch_are_those_of_the_earlier_batches(length):
    generator = np.random.RandomState(length)
    totals = generator.multinomial(5 * length, generator.dirichlet(np.ones(12)))
    stretches, had = Stretches(totals, length, 7), np.zeros((length + 1, 12), dtype=np.int64)
    for batch in range(length):
        groups, _, counts = stretches.stretch(0, batch)
        had[batch + 1 :, groups] += counts
    batches = generator.randint(length, size=(3, 12))
    assert (stretches.before(batches) == had[batches, np.arange(12)]).all()


@pytest.mark.parametrize("seed", range(100))
def test_copies_are_spread_over_the_sorted_batches(seed):
    generator = np.random.RandomState(seed)
    sizes = generator.randint(1, 7, size=generator.randint(1, 15))
    samples = generator.choice(30, sizes.sum(), p=generator.dirichlet(np.full(30, 0.02 + seed / 100)))
    lengths = generator.randint(5, size=30)[samples]
    left = {}
    for place in sorted(range(len(samples)), key=lengths.__getitem__):
        left.setdefault(samples[place], []).append(place)
    wanted = []
    for remaining, size in zip(range(len(sizes), 0, -1), sizes):
        taken = dict.fromkeys(left, 0)
        for turn, (sample, places) in itertools.product(range(3), left.items()):
            most = (len(places) // remaining, min(len(places), 1), len(places))[turn]
            taken[sample] += min(max(0, most - taken[sample]), size - sum(taken.values()))
        wanted += [left[sample].pop(0) for sample, count in taken.items() for _ in range(count)]
    assert by_length(samples, lengths, sizes).tolist() == wanted

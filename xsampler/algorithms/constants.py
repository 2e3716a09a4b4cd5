"""The thresholds and multipliers that decide batches. None may change, because users' runs would change with it.

`tests/pinned/thresholds.py` pins both sides of each threshold. The numbers in this folder's other modules are frozen
too, but for those whose names end in `_AT_ONCE`. They only affect speed and memory.
Integers name their dtype, because NumPy 1 and 2 promote them differently beside a Python integer.
"""

import numpy as np

# The hash is SplitMix64's (Steele, Lea and Flood, 2014): a step for the counter, then (shift, multiplier) twice.
HASH_STEP = np.uint64(0x9E3779B97F4A7C15)
HASH_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))
HASH_LAST_SHIFT = np.uint64(31)

# Which method shuffles how many items.
TABLE_SIZE = 1 << 12  # Up to this many are sorted by their hashes. More go through a Feistel network.
SHORT_ROW = 1 << 10  # Up to this many, if they are in a random order already, are sorted by half a hash.
MOST_TABLED = 1 << 19  # If the tables of all groups would hold more items than this,
TINY_GROUP = 1 << 5  # then only groups up to this size get one.

FEISTEL_ROUNDS = 6
FEISTEL_MULTIPLIERS = (np.uint32(0x21F0AAAD), np.uint32(0x735A2D97))
FEISTEL_SHIFT = np.uint32(15)
FEISTEL_TIGHT_BITS = 40  # With more bits than this, the range of the high half is a power of two.

# A group's later laps go through it by one of these strides.
STRIDES = np.array([n for n in range(101, 2000, 2) if all(n % odd for odd in range(3, 45, 2))], dtype=np.int64)
LONGEST_STRIDDEN = 2**50  # so that a position times a stride fits in 63 bits

QUOTA_BITS = 32  # of a quota's fraction
WEIGHT_BITS = 62  # of a weight's fraction of the total

# The logarithm: its series ends at this power, and is summed for a mantissa from the root of 1/2 up.
LOG_LAST_POWER = 21
ROOT_OF_HALF = 0.7071067811865476
LN_2 = 0.6931471805599453

AUTO_INTERVALS = (2, 3, 5, 1)  # Interval takes the first that divides the size.
LIKE_BITS = 7  # Bucketed counts lengths as alike if they agree in this many leading bits, so to within 1.6%.
WORTH_SAVING = 200  # Bucketed keeps outliers apart if that saves more than one token in this many.
WIDEST_BAND = 10  # To keep copies apart, it mixes lengths that differ by up to one part in this many.

# Packed spreads the lengths evenly over the rows if a row has at least this many samples on average,
EVEN_PACKING_SAMPLES = 8
EVEN_PACKING_SPARE = 250  # and if that takes no more than one extra row, and one in this many.
RARE_LENGTH = 32  # A sample with fewer of its own length also changes places with samples of a like length,
MOST_SWAP_ROUNDS = 256  # in up to this many rounds.
PILE_ROWS = 8  # To keep copies apart, it deals the draws into piles of at least this many rows,
PILE_SPARE = 64  # if that takes no more than one extra row in this many.
MOST_PILES = 1 << 10
PILE_SHAPES = 16  # The piles share about this many packings.

WINDOW_BLOCKS = 64  # Aligned sorts this many blocks together.
COST_BITS = 38  # of the largest cost, so that the sum of any batch fits in 63 bits

# Halving lays out a window with at most this many turns, and this many pairs of a batch and a group in it.
WINDOW_TURNS = 1 << 30
WINDOW_ENTRIES = 1 << 15
TURNS_TO_RESHUFFLE = 16  # It reshuffles the groups of its stretches if they have this many turns each, on average.
PATTERN_TURNS = 1 << 12  # In version 2, the shuffles that an epoch's batches choose from have this many places in all.

# Chunked shuffles strips of neighbouring documents, and then the documents in each pool of this many strips.
POOL_STRIPS = 64
LONGEST_STRIP = 32
FEWEST_STRIPS = 1 << 15  # A smaller corpus gets shorter strips, so that it has about this many.

# Distinct exchanges all clashes at once for as long as a round leaves at most this many quarters of them.
QUARTERS_LEFT = 3
BLOCKS_TRIED = 8  # After that, it looks in this many blocks for a sample to exchange with each clash.

# BlockShuffled sorts each batch by strand, unless more than one file in this many
RARE_SMALL_FILES = 10
SMALL_FILE_BATCHES = 2  # holds fewer samples than this many batches.
STAGGER_BATCHES = 2  # It then keeps the strands this many batches out of step with each other.

LAST_CYCLES_TRIED = 64  # In each epoch, MultiScale tries this many orders for its incomplete last cycle.

"""The largest input that is accepted. Each limit is checked before anything is allocated."""

MAX_SAMPLES = 2**62  # in a dataset given as a count, and in one epoch
MAX_LISTED_SAMPLES = 2**31 - 1  # where every sample has a label, weight or length; their indices are held as int32
MAX_CLASSES = 2**26
MAX_BATCH_SIZE = 2**24
MAX_WORLD_SIZE = 2**20
MAX_ECHO = 2**20
MAX_EPOCH = 2**62
MAX_CHECKED_SAMPLES = 10**8  # that a check reads in one epoch
MAX_STAGES = 10**4  # in a ramp of batches_per_update
MAX_SEED = 2**64 - 1
MAX_TORCH_SHUFFLED = (2**32 - 1) // 20 - 1  # Above this, torch shuffles in another way.
MAX_PACKED_TOKENS = 2**31 - 1  # in all rows of one batch
MAX_NESTING = 32  # plans inside each other
MAX_PLANS = 4096  # inside one plan, at all depths
MAX_SCALES = 4096

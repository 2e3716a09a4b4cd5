"""The mathematics that decides batches. Its results must never change: `tests/pinned` holds them."""

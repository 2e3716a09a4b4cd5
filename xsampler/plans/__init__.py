"""Plans: which indices form batch `k` of epoch `e`. One strategy a file; what they share is in `_*.py` and `base`."""

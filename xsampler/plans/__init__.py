"""Plans: which indices form batch `k` of epoch `e`.

Each plan has its own file. The shared code is in `base.py` and `_*.py`.
"""

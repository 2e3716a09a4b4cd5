"""For transformers 4.46 and later, and the trainers built on it. Importing this imports none of them."""

from .collator import PackedCollator
from .mixin import PlanMixin

__all__ = ["PackedCollator", "PlanMixin"]

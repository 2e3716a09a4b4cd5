"""Errors whose cure changes the fingerprint. They stop a fresh run, and a restored run goes on."""

from xsampler.plans.base import faults_of


def fault(plan, world_size=1):
    """The message that stops a fresh run of this plan, or ""."""
    return next(iter(faults_of(plan, world_size)), "")

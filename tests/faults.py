"""Errors whose cure changes the fingerprint. They stop a fresh run, and a restored run goes on."""

import xsampler as xs


def fault(plan, world_size=1):
    """The message that stops a fresh run of this plan at its first batch, or ""."""
    stream = xs.Stream(plan, rank=0, world_size=world_size)
    try:
        next(stream.run(steps=1))
    except ValueError as error:
        return str(error)
    return ""

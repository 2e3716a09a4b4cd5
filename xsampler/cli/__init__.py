"""The `xsampler` command."""

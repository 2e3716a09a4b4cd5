"""Checks that users run on their own samplers and training runs."""

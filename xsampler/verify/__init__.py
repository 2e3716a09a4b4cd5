"""Checks for users' own tests. Only `parity` needs the frameworks, and it imports them when it is called."""

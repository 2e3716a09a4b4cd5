"""One rank's share of a plan: dealing, the last step, the position and checkpoints."""

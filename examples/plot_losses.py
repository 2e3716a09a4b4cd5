"""Draw the losses of runs of the training examples, and how far each is from the first."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def logged(run):
    """Each step's loss and number of cards. A resumed run logs some steps twice; the later line counts."""
    by_step = {tuple(line[:2]): line[2:] for line in np.loadtxt(run / "losses.csv", delimiter=",", ndmin=2)}
    return np.array([by_step[step] for step in sorted(by_step)]).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--out", default="losses.png")
    args = parser.parse_args()

    figure = Figure(figsize=(10, 3.5), constrained_layout=True)
    curves, gaps = figure.subplots(1, 2)
    first, _ = logged(args.runs[0])
    for number, run in enumerate(args.runs):
        (own, cards), name = logged(run)[:, : len(first)], run.name.replace("$", r"\$")
        curves.plot(own, f"C{number}", linewidth=1 if number else 4, label=name)
        for step in np.flatnonzero(np.diff(cards)) + 1:
            curves.axvline(step, color="0.4", linestyle=":", label=f"from {cards[0]:.0f} cards to {cards[step]:.0f}")
        if number:
            gap = np.abs(own - first[: len(own)])
            gaps.plot(np.where(gap > 0, gap, np.nan), f"C{number}.", markersize=4)
            print(f"{run.name}: at most {gap.max():.1e} from {args.runs[0].name} in {len(own)} steps")
    curves.set(xlabel="step", ylabel="loss of all cards")
    gaps.set(xlabel="step", ylabel="distance from the first run, if not 0", yscale="log")
    curves.legend()
    figure.savefig(args.out, dpi=100)

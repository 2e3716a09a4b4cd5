import numpy as np


def assert_fits(observed, expected, freedom=None):
    """Pearson's test, at about one in a million. It is two-sided: counts that are too even are no chance either."""
    observed = np.asarray(observed, dtype=float)
    expected = np.broadcast_to(np.asarray(expected, dtype=float), observed.shape)
    freedom = freedom or observed.size - 1
    statistic = ((observed - expected) ** 2 / expected).sum()
    spread = 2 / (9 * freedom)
    z = ((statistic / freedom) ** (1 / 3) - 1 + spread) / spread**0.5  # Wilson and Hilferty's normal form
    assert abs(z) < 4.9, f"chi-square {statistic:.1f} with {freedom} degrees of freedom"

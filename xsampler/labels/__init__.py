"""Labels, weights and lengths: from arrays and from files, and the index of their classes."""

"""Fixed-size sums that start at zero and merge by addition."""

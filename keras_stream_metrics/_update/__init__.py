"""One update of any set of metrics, as a pure function of their state and a batch."""

"""Average precision, by each data set's own rules. Needs no torch."""

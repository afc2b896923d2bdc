"""The active-learning loop, its two oracles and its run folder."""

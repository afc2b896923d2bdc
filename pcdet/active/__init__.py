"""The active-learning loop, its oracle and its run folder."""

"""Looking data over: a config that suits it, and what is wrong with it."""

"""Ways to choose the frames worth labelling next."""

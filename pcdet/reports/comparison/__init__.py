"""Several runs side by side: what `pcdet report` writes."""

"""The run folder: what it records, and how it is claimed, resumed and upgraded."""

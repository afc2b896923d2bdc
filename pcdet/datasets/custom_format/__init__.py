"""A folder of the user's own clouds, and boxes as plain text."""

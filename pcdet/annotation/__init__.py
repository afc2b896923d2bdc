"""Packages for annotation tools, and the exports that come back from them. Each format has a module."""

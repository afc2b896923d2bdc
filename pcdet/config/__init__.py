"""Typed settings, and the YAML files that fill them."""

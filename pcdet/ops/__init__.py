"""Geometry and sparse operators. Each runs wherever its inputs live."""

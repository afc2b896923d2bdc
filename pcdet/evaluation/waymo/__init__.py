"""Waymo's AP and APH."""

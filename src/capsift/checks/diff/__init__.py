"""Compares two captures, or two exchanges."""

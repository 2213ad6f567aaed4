"""Checks everything that capsift depends on, and gives a fix for each fault."""

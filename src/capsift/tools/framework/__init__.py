"""Defines tools from functions, checks their arguments, and runs them."""

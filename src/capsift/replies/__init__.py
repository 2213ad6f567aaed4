"""Presents the library's results as masked, paged replies."""

"""Two captures, or two exchanges, side by side."""

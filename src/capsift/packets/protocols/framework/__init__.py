"""What the protocol summaries are written with, and what runs them."""

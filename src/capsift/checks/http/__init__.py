"""What failed, what was slow and what was wasted or exposed in a capture's HTTP traffic."""

"""What is secret, and the handles that stand for it."""

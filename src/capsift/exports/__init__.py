"""What is made from a capture to hand on: OpenAPI descriptions, sanitised captures, charts and diagrams."""

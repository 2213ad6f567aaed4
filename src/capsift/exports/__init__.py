"""Makes files for others from a capture: OpenAPI descriptions, sanitised captures, charts and diagrams."""

"""What every tool is built from: its definition, its call, and the one way out for replies."""

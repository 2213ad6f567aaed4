"""The third batch of flows on apps that the script generator had not seen."""

"""The second batch of flows on apps that the script generator had not seen."""

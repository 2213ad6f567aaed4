"""A chain of requests as a program, and one request as a command. Neither holds a secret."""

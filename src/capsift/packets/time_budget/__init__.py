"""Where the time of each TCP connection went."""

"""Charles Proxy, driven through its Web Interface and its config file."""

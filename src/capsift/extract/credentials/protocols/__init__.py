"""The login extractors, a file for each protocol. `extractors` describes how one registers itself."""

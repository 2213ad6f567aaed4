"""Charles and mitmproxy behind one interface, and the interception rules that both take."""

"""Charles and mitmproxy behind one interface; interception rules; replay."""

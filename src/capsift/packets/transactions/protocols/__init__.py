"""One file for each protocol whose requests and answers tshark dissects."""

"""The functions of which each script gets a copy, if it uses them."""

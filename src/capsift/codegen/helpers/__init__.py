"""The helper functions of generated scripts, in Python and JavaScript. A script gets a copy of those that it uses."""

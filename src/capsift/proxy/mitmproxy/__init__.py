"""The embedded proxy: mitmdump with capsift's addon."""

"""The resources and prompts that the server offers. Their texts are the files in this folder."""

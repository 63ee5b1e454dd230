"""The model list: read, validate and edit in place."""

"""The catalog of stored models, and their scoring views."""

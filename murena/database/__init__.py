"""Connecting, reading the catalog, and the embedded server."""

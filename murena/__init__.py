"""Readable model trees over related PostgreSQL tables."""

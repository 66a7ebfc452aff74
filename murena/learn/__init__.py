"""Sums in, trees out. Nothing here knows of a database."""

"""Graphs, features and fitted trees as frozen values, and their XML."""

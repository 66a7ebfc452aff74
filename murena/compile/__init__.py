"""Graphs, features and models to SQL. Nothing else builds a query over users' tables."""

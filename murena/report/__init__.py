"""A model as text, rules or HTML."""

"""Scores against gold data. Nothing that trains may import this."""

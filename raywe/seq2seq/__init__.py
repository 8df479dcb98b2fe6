"""Sentence translators: three networks, one beam search, and their training."""

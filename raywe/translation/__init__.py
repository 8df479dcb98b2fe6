"""Sentence translation from an alignment and a language model, with no parallel text."""

"""Mapping two sets of word vectors into one space."""

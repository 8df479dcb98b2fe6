"""Training arithmetic: arrays in, arrays out."""

"""Word vectors: queries, neighbour search and file formats."""

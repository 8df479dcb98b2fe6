"""Language models: two networks, an interpolated trigram, and their mixture."""

"""A trained model: reading it, using it and judging it."""

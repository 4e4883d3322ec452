"""Large values, stored in chunks."""

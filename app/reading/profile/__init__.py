"""Each column's type and figures, inferred from its cells."""

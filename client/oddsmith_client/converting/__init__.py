"""A fitted model as plain JSON. It needs NumPy, which every library that fits one has brought."""

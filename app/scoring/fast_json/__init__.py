"""Kernels that read plain JSON rows and write replies, with no Python object for a cell."""

"""A version as one file: to leave for another server, and to arrive from one."""

"""The predict routes."""

"""Scoring and explaining rows with stored trees."""

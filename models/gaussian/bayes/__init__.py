"""Naive Bayes over numbers, categories and words."""

"""Draws reports and summaries as HTML and SVG, and knows nothing of requests."""

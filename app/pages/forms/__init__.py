"""The pages that change things. Each form posts to its own address, and calls the API's routes."""

"""The API's processes, from the socket to the routes."""

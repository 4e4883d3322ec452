"""One module for each algorithm that a training request can name."""

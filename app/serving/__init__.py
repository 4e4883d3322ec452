"""The path of a prediction: which version answers, where it runs, and what follows."""

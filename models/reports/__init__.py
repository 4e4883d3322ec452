"""How well predictions do on rows that the model was not fitted on."""

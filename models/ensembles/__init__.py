"""What the families that combine many learners share."""

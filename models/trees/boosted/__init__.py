"""The trees of gradient boosting: grown best leaf first, with a step for every class in a leaf."""

"""Models of each class's distribution: discriminant analysis and naive Bayes."""

"""Tables, their encoding as features, and ways to split their rows."""

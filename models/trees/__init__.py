"""The one tree grower and the one tree scorer, which serve every ensemble of trees."""

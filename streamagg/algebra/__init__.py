"""What an aggregator is, and how its states are held and stored."""

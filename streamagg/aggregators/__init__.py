"""The built-in aggregators, each with its kernel beside it."""

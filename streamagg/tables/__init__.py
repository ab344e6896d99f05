"""Keyed tables: defining, folding and reading them."""

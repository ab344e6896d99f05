"""Queries: planning one, scanning a shard for it, and picking or rolling up the rows."""

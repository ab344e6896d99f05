"""The half of a worker that merges partials, and stores and emits them. Start with `shard.py`."""

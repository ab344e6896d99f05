"""How a shard's state becomes rows, for each kind of table. Start with `assembly.py`."""

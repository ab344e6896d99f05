"""The drain benchmark. Its method stands at the top of `__main__.py`."""

"""The half of a worker that reads the input and sends partials. Start with `processing.py`."""

"""Benchmarks on a real broker. Run each as a module, such as `python -m benchmarks.drain`."""

"""Example topics. Each module declares a topic and its tables, and has a small log beside it."""

"""Example topics. Each module declares a topic and its table, and has a small log beside it."""

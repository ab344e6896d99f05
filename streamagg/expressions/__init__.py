"""Expressions and event times: parsed once, and computed on columns."""

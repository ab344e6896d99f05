"""Batches of records, held as columns."""

"""The processor and the combiner: state machines with no I/O and no clock."""

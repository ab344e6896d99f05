"""The aiokafka and Faust edges of the engine."""

"""A worker on Kafka, with its server, as one object. The `worker` command runs one too."""

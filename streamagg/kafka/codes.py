"""Kafka's error codes, and which of our errors each one is.

The numbers and names are those of Kafka's own `Errors` class, and a test compares them with it.
aiokafka's table is older, and wrong about which codes pass.
"""

from typing import NamedTuple

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.worker.interfaces import MissingTopicError, RefusedError

OFFSET_OUT_OF_RANGE = 1
INVALID_SESSION_TIMEOUT = 26
TOPIC_ALREADY_EXISTS = 36
INVALID_PARTITIONS = 37
INVALID_REPLICATION_FACTOR = 38
NON_EMPTY_GROUP = 68
GROUP_ID_NOT_FOUND = 69


class Code(NamedTuple):
    name: str
    kind: type[StreamaggError]
    meaning: str

    def __str__(self) -> str:
        return f"{self.meaning} ({self.name})"


_MISSING = {
    3: ("UNKNOWN_TOPIC_OR_PARTITION", "there is no such topic"),
    100: ("UNKNOWN_TOPIC_ID", "there is no such topic"),
}
# Kafka marks these as retriable.
_RETRIABLE = {
    2: ("CORRUPT_MESSAGE", "a batch is damaged, or a compacted topic got a record with no key"),
    5: ("LEADER_NOT_AVAILABLE", "a partition has no leader"),
    6: ("NOT_LEADER_OR_FOLLOWER", "a partition's leader has changed"),
    7: ("REQUEST_TIMED_OUT", "the broker ran out of time"),
    9: ("REPLICA_NOT_AVAILABLE", "a replica is offline, or is being moved"),
    13: ("NETWORK_EXCEPTION", "the broker lost a connection"),
    14: ("COORDINATOR_LOAD_IN_PROGRESS", "the coordinator is starting"),
    15: ("COORDINATOR_NOT_AVAILABLE", "there is no coordinator"),
    16: ("NOT_COORDINATOR", "the coordinator has changed"),
    19: ("NOT_ENOUGH_REPLICAS", "fewer replicas are in sync than min.insync.replicas"),
    20: ("NOT_ENOUGH_REPLICAS_AFTER_APPEND", "fewer replicas are in sync than min.insync.replicas"),
    41: ("NOT_CONTROLLER", "the controller has changed"),
    56: ("KAFKA_STORAGE_ERROR", "a broker's disk has failed"),
    70: ("FETCH_SESSION_ID_NOT_FOUND", "the broker has lost a fetch session"),
    71: ("INVALID_FETCH_SESSION_EPOCH", "the broker has lost a fetch session"),
    72: ("LISTENER_NOT_FOUND", "a partition's leader lacks this listener"),
    74: ("FENCED_LEADER_EPOCH", "a partition's leader has changed"),
    75: ("UNKNOWN_LEADER_EPOCH", "a partition's leader is changing"),
    78: ("OFFSET_NOT_AVAILABLE", "a new leader does not know its offsets yet"),
    88: ("UNSTABLE_OFFSET_COMMIT", "a transaction holds the group's offsets"),
    89: ("THROTTLING_QUOTA_EXCEEDED", "a quota is used up"),
    103: ("INCONSISTENT_TOPIC_ID", "the topic is being re-created"),
}
# Kafka does not mark these, but they pass too: with new metadata, by joining the group again, or
# once a broker is back.
_PASSING = {
    -1: ("UNKNOWN_SERVER_ERROR", "the broker failed, and its own log may say why"),
    1: ("OFFSET_OUT_OF_RANGE", "an offset is not in the log"),
    8: ("BROKER_NOT_AVAILABLE", "a broker is down"),
    11: ("STALE_CONTROLLER_EPOCH", "the controller has changed"),
    22: ("ILLEGAL_GENERATION", "the group has rebalanced"),
    25: ("UNKNOWN_MEMBER_ID", "the group has dropped this member"),
    27: ("REBALANCE_IN_PROGRESS", "the group is rebalancing"),
    38: ("INVALID_REPLICATION_FACTOR", "the cluster cannot place that many replicas"),
    55: ("OPERATION_NOT_ATTEMPTED", "the broker did not try"),
    79: ("MEMBER_ID_REQUIRED", "the group has yet to admit this member"),
    129: ("REBOOTSTRAP_REQUIRED", "the cluster has moved"),
}
# A permission is lacking, or the broker's policy or version forbids it.
_REFUSED = {
    29: ("TOPIC_AUTHORIZATION_FAILED", "this user lacks the permission on the topic"),
    30: ("GROUP_AUTHORIZATION_FAILED", "this user lacks the permission on the group"),
    31: ("CLUSTER_AUTHORIZATION_FAILED", "this user lacks the permission on the cluster"),
    35: ("UNSUPPORTED_VERSION", "the broker does not support that"),
    40: ("INVALID_CONFIG", "the broker does not take a setting"),
    42: ("INVALID_REQUEST", "the broker does not take the request"),
    43: ("UNSUPPORTED_FOR_MESSAGE_FORMAT", "the topic's message format is too old"),
    44: ("POLICY_VIOLATION", "the broker's policy forbids it"),
    73: ("TOPIC_DELETION_DISABLED", "the broker has delete.topic.enable=false"),
    76: ("UNSUPPORTED_COMPRESSION_TYPE", "the broker cannot serve the topic's compression"),
}
_FINAL = {
    10: ("MESSAGE_TOO_LARGE", "a batch is over the topic's max.message.bytes"),
    17: ("INVALID_TOPIC_EXCEPTION", "the name is not allowed, or collides with another topic's"),
    18: ("RECORD_LIST_TOO_LARGE", "a batch is over the topic's segment.bytes"),
    21: ("INVALID_REQUIRED_ACKS", "the broker does not take acks=all"),
    23: ("INCONSISTENT_GROUP_PROTOCOL", "consumers of another kind are in the group"),
    24: ("INVALID_GROUP_ID", "the group's name is not allowed"),
    26: ("INVALID_SESSION_TIMEOUT", "the broker does not allow the session timeout"),
    32: ("INVALID_TIMESTAMP", "a record's timestamp is too far from the broker's clock"),
    36: ("TOPIC_ALREADY_EXISTS", "the topic exists"),
    37: ("INVALID_PARTITIONS", "the broker does not take that number of partitions"),
    45: ("OUT_OF_ORDER_SEQUENCE_NUMBER", "the broker has lost an earlier batch"),
    46: ("DUPLICATE_SEQUENCE_NUMBER", "the broker has logged this batch before"),
    47: ("INVALID_PRODUCER_EPOCH", "the broker has fenced this producer"),
    59: ("UNKNOWN_PRODUCER_ID", "the broker has forgotten this producer"),
    68: ("NON_EMPTY_GROUP", "the group has members"),
    69: ("GROUP_ID_NOT_FOUND", "there is no such group"),
    81: ("GROUP_MAX_SIZE_REACHED", "the group has as many members as group.max.size allows"),
    87: (
        "INVALID_RECORD",
        "a record is not valid for the topic: a compacted one needs keys",
    ),
}

CODES = {
    number: Code(name, kind, meaning)
    for kind, codes in [
        (MissingTopicError, _MISSING),
        (UnavailableError, _RETRIABLE | _PASSING),
        (RefusedError, _REFUSED),
        (StreamaggError, _FINAL),
    ]
    for number, (name, meaning) in codes.items()
}


def code(number: int) -> Code:
    """One that is not listed counts as a failure of the broker, as in Kafka's own clients."""
    return CODES.get(number) or CODES[-1]._replace(name=f"error {number}")

"""Creating, describing, growing, trimming and deleting topics; describing and deleting groups."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from aiokafka.protocol.admin import (
    CreatePartitionsRequest,
    DeleteGroupsRequest,
    DeleteRecordsRequest,
    DeleteTopicsRequest,
    DescribeConfigsRequest,
    DescribeGroupsRequest,
)
from aiokafka.protocol.coordination import FindCoordinatorRequest

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.position import EARLIEST
from streamagg.kafka import codes
from streamagg.kafka.client.connection import REQUEST_SECONDS
from streamagg.kafka.client.requests import CreateTopicsRequest, MetadataRequest
from streamagg.kafka.cluster import Cluster
from streamagg.runtime.retry import retry_for
from streamagg.worker.interfaces import MissingTopicError, OutOfRangeError, RefusedError
from streamagg.worker.messages import DEFAULT_MESSAGE_BYTES

_TOPIC_RESOURCE = 2
_TIMEOUT_MS = REQUEST_SECONDS * 1000 // 2
_SPREADING_SECONDS = 3  # for a change to reach every broker that is up


async def ensure_topic(
    cluster: Cluster,
    topic: str,
    partitions: int | None = None,
    replicas: int | None = None,
    configs: Mapping[str, str] = {},
) -> int:
    """Create a topic unless it exists; None is the broker's default. Returns its partitions."""
    with contextlib.suppress(MissingTopicError):
        return len(await cluster.partitions(topic))
    wanted = (topic, partitions or -1, replicas or -1, (), list(configs.items()))

    async def create() -> int:
        """A topic that is being deleted still exists for the controller, so ask again each time."""
        response = await _ask_controller(cluster, CreateTopicsRequest([wanted], _TIMEOUT_MS))
        ((_, code, detail),) = response.topic_errors
        try:
            if code != codes.TOPIC_ALREADY_EXISTS:
                cluster.check(code, "create", topic, detail)
        except UnavailableError as error:
            if code != codes.INVALID_REPLICATION_FACTOR or await _has_placed(cluster, replicas):
                raise
            raise StreamaggError(f"{error}; no topic has {replicas} replicas") from None
        return len(await retry_for(_SPREADING_SECONDS, lambda: cluster.offsets(topic, EARLIEST)))

    return await retry_for(REQUEST_SECONDS, create)


async def _has_placed(cluster: Cluster, replicas: int | None) -> bool:
    """Kafka gives one error for a wrong factor and for a right one while a broker is stopped.

    A factor is taken to be right if it is the cluster's default, or if some topic has it.
    """
    return replicas is None or any(
        len(nodes) == replicas
        for _, _, _, partitions, *_ in (await cluster.metadata(None)).topics
        for _, _, _, nodes, *_ in partitions
    )


async def add_partitions(cluster: Cluster, topic: str, total: int) -> None:
    """It returns once the topic has so many, or more, and each has a leader."""

    async def add() -> None:
        if len(await cluster.partitions(topic)) < total:
            request = CreatePartitionsRequest([(topic, (total, None))], _TIMEOUT_MS, False)
            ((_, code, detail),) = (await _ask_controller(cluster, request)).topic_errors
            if code != codes.INVALID_PARTITIONS:  # which says that it has them already
                cluster.check(code, "add partitions to", topic, detail)
        await retry_for(_SPREADING_SECONDS, lambda: cluster.offsets(topic, EARLIEST, range(total)))

    await retry_for(REQUEST_SECONDS, add)


async def replicas(cluster: Cluster, topic: str) -> int:
    """Its replication factor."""
    ((code, _, _, partitions, *_),) = (await cluster.metadata([topic])).topics
    cluster.check(code, "look up", topic)
    return min(len(nodes) for _, _, _, nodes, *_ in partitions)


async def topic_config(cluster: Cluster, topic: str) -> dict[str, str]:
    """The settings whose values the broker reports."""
    response = await cluster.send(DescribeConfigsRequest([(_TOPIC_RESOURCE, topic, None)], False))
    ((code, detail, _, _, entries),) = response.resources
    cluster.check(code, "read the settings of", topic, detail)
    return {name: value for name, value, *_ in entries if value is not None}


async def message_limit(cluster: Cluster, topic: str) -> int:
    """The most bytes in a batch: Kafka's default, if the broker will not say."""
    with contextlib.suppress(RefusedError, KeyError):
        return int((await topic_config(cluster, topic))["max.message.bytes"])
    return DEFAULT_MESSAGE_BYTES


async def trim(cluster: Cluster, topic: str, partition: int, before: int) -> None:
    request = DeleteRecordsRequest([(topic, [(partition, before)])], _TIMEOUT_MS)
    response = await cluster.send_to_leader(topic, partition, request)
    code = response.topics[0][1][0][2]
    if code == codes.OFFSET_OUT_OF_RANGE:  # as it is for a moment on a new leader
        raise OutOfRangeError(topic, partition, before)
    cluster.check(code, "trim", topic)


async def delete_topic(cluster: Cluster, topic: str) -> None:
    """It returns once the brokers have heard, so that `ensure_topic` will make a new topic."""

    async def delete() -> None:
        response = await _ask_controller(cluster, DeleteTopicsRequest([topic], _TIMEOUT_MS))
        with contextlib.suppress(MissingTopicError):
            cluster.check(response.topic_error_codes[0][1], "delete", topic)

    await retry_for(2 * REQUEST_SECONDS, delete)
    # The wait has a limit, because another worker may have made the topic again already.
    with contextlib.suppress(TimeoutError, UnavailableError):
        async with asyncio.timeout(_SPREADING_SECONDS):
            nodes = [node for node, *_ in (await cluster.metadata([])).brokers]
            await asyncio.gather(*(_until_forgotten(cluster, topic, node) for node in nodes))


async def _until_forgotten(cluster: Cluster, topic: str, node: int) -> None:
    with contextlib.suppress(UnavailableError):  # which a missing topic is, and so is a dead broker
        while True:
            ((code, *_),) = (await cluster.send(MetadataRequest([topic]), node)).topics
            cluster.check(code, "look up", topic)
            await asyncio.sleep(0.02)


async def _ask_controller(cluster: Cluster, request: Any) -> Any:
    """With ZooKeeper, no other broker takes it. Without, metadata names one that passes it on."""
    controller = (await cluster.metadata([])).controller_id
    return await cluster.send(request, controller if controller >= 0 else None)


async def _ask_coordinator(cluster: Cluster, group: str, request: Any) -> Any:
    await cluster.metadata([])  # which has the coordinator's address
    found = await cluster.send(FindCoordinatorRequest(group, 0))
    cluster.check(found.error_code, "find group", group)
    return await cluster.send(request, found.coordinator_id)


def _still_running(cluster: Cluster, group: str) -> StreamaggError:
    return StreamaggError(
        f"group {group!r} still has workers. Stop them first; "
        f"a killed one counts for {cluster.broker.session_ms / 1000:g} s more"
    )


async def require_no_members(cluster: Cluster, group: str) -> None:
    async def describe() -> None:
        response = await _ask_coordinator(cluster, group, DescribeGroupsRequest([group]))
        ((code, _, _, _, _, members, *_),) = response.groups
        if code != codes.GROUP_ID_NOT_FOUND:
            cluster.check(code, "describe group", group)
        if members:
            raise _still_running(cluster, group)

    await retry_for(REQUEST_SECONDS, describe)


async def delete_group(cluster: Cluster, group: str) -> None:
    async def delete() -> None:
        response = await _ask_coordinator(cluster, group, DeleteGroupsRequest([group]))
        ((_, code),) = response.results
        if code == codes.NON_EMPTY_GROUP:
            raise _still_running(cluster, group)
        if code != codes.GROUP_ID_NOT_FOUND:
            cluster.check(code, "delete group", group)

    await retry_for(REQUEST_SECONDS, delete)

"""What an operator does to a scripted cluster, and all that can be seen of its tables."""

import dataclasses

from simulation.resharding import Command

from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.worker.control import LEASE

COUNT = {"result": {"by": "k", "select": "n=count()"}}
SUMS = {"by": "k", "select": ["n=count()", "total=sum(x)"]}


def start(job, shards, topic=None):
    return Command(job, topic or job.topic, job.settings, shards)


def stop_workers(job):
    for process in job.processes:
        if not process.loop.stalled:
            job.crash(process)


def restart_workers(job, shards):
    job.settings = dataclasses.replace(job.settings, shards=shards)
    job.job = Job(job.job.topic, define(job.job.topic, shards, {}))
    for process in job.processes:
        if not process.loop.stalled:
            job.restart(process)
    job.settle()
    job.run(3)


def reshard(job, shards):
    stop_workers(job)
    command = start(job, shards)
    job.run(2 * LEASE)
    assert command.done, job.exits
    restart_workers(job, shards)


def expire(job):
    for log in job.brokers.input:
        log.trim(log.end)


def emitted(job, name):
    """Each key's last value. It must have been written to one partition alone."""
    logs = job.brokers.topic(job.names.results(name)).partitions
    lasts = [{record.key: record.value for record in log.records} for log in logs]
    merged = {key: value for last in lasts for key, value in last.items()}
    assert len(merged) == sum(map(len, lasts))
    return {key: value for key, value in merged.items() if value}


def everything(job):
    found = {}
    for name in job.topic.tables:
        answer = job.table(name)
        counts = answer.position, answer.rejected, answer.rejects, answer.late, answer.missing
        found[name] = answer.rows, counts, emitted(job, name)
    return found


def in_step(jobs, *records, partition=0):
    for job in jobs:
        job.send(*records, partition=partition)
        job.settle()
        job.run(3)

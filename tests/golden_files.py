"""The messages in `engine/golden`, each as some version of the stored format wrote it."""

from pathlib import Path

from msgspec.structs import replace

from streamagg.engine import chunks
from streamagg.engine.messages import unpack
from streamagg.job.definition import Definition
from streamagg.job.job import Job
from streamagg.job.revisions import revise

GOLDEN = Path(__file__).parent / "engine/golden"
VERSIONS = range(1, chunks.VERSION + 1)
ID = bytes(range(16))  # of the job, from format 2 on


def read(name, version):
    return (GOLDEN / f"{name}.v{version}").read_bytes()


def write(name, pieces, consumed=0):
    """Returns the message. A file that exists is never written again."""
    (message,) = chunks.split(pieces, ID, bytes(16), consumed)
    with (GOLDEN / f"{name}.v{chunks.VERSION}").open("xb") as file:
        file.write(message)
    return message


def job_of(topic, name, version):
    """The job that a worker with these tables would join, given a stored definition."""
    stored = unpack(chunks.parse(read(name, version)).data, Definition)
    joined = revise(stored, topic, None, (), ID)  # which raises unless the fingerprints match
    assert (joined.id, joined.upgraded) == (ID, version == 1)
    assert joined.tables.keys() == stored.tables.keys()
    for table, was in stored.tables.items():
        now = joined.tables[table]
        assert now.fingerprint.items() >= was.fingerprint.items()  # an upgrade adds parameters
        assert replace(now, fingerprint=was.fingerprint) == was
    assert joined.revision == stored.revision + (version == 1)
    return Job(topic, joined)

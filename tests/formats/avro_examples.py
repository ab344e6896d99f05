"""What the tests of Avro messages and of Avro files share."""

import io

import avro.datafile
import avro.io
import avro.schema
from registry import record

ORDER = record(user="string", amount="int")


def long(number):
    out = io.BytesIO()
    avro.io.BinaryEncoder(out).write_long(number)
    return out.getvalue()


def logical(type, name, /, **more):
    return {"type": type, "logicalType": name, **more}

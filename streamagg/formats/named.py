"""The formats of messages, by name."""

from collections.abc import Sequence

from streamagg.errors import UsageError, unknown
from streamagg.formats.avro.format import Avro, ConnectKeys
from streamagg.formats.binary.format import BinaryFormat, SchemaKeys
from streamagg.formats.csv import Csv, check_null
from streamagg.formats.debezium import ChangeEvents, Debezium, Flattened, underlying
from streamagg.formats.decimals import check_mark
from streamagg.formats.format import Format
from streamagg.formats.json import Enveloped, Json, JsonBatch
from streamagg.formats.keys import BinaryKeys, JsonKeys, KeyFormat
from streamagg.formats.options import FormatOptions
from streamagg.formats.protobuf.format import Protobuf
from streamagg.formats.registry.format import Registered
from streamagg.formats.text import Text

MESSAGE_FORMATS = ("json", "json-batch", "text", "csv", "avro", "protobuf")
KEY_FORMATS = ("text", "json", "avro", "protobuf", "int", "long", "hex")
ENVELOPES = ("connect", "debezium")


def check_format(name: str, known: Sequence[str]) -> str:
    if name not in known:
        what = "format for messages" if known == MESSAGE_FORMATS else "format"
        raise UsageError(unknown(what, name, known))
    return name


def check_options(options: FormatOptions) -> None:
    """What can be told without knowing the format."""
    key_format, envelope = options.get("key_format"), options.get("envelope")
    check_mark(options.get("decimal"))
    check_null(options.get("null"))
    if key_format not in (None, *KEY_FORMATS):
        raise UsageError(unknown("format for keys", str(key_format), KEY_FORMATS))
    if (upsert_key := options.get("upsert_key")) is not None and not isinstance(upsert_key, str):
        raise UsageError(
            f"upsert_key is an expression, such as 'order_id', not {upsert_key!r}. Join several "
            "fields with concat(a, '|', b)"
        )
    if isinstance(upsert := options.get("upsert"), str):
        raise UsageError(f"upsert is True or False; to name a field, write upsert_key={upsert!r}")
    if envelope == "debezium" and upsert_key is not None:
        raise UsageError(
            "--envelope debezium takes no --upsert-key, since a delete event may hold only its "
            "message key. To key the rows by other columns, set Debezium's message.key.columns"
        )
    if (options.get("message") or options.get("key_message")) and not options.get("proto"):
        raise UsageError(
            "a message type is named only with --proto FILE; under a registry, each message says "
            "which it is"
        )
    if options.get("key_message") and key_format != "protobuf":
        raise UsageError("--key-message is for --key-format protobuf")
    if envelope not in (None, *ENVELOPES):
        raise UsageError(unknown("envelope", str(envelope), ENVELOPES))


def message_format(name: str, options: FormatOptions, topic: str = "") -> Format:
    """The format of a topic's messages."""
    check_options(options)
    if options.get("proto") and "protobuf" not in (name, options.get("key_format")):
        raise UsageError(f"--proto is for --format protobuf or --key-format protobuf, not {name}")
    format = _of_values(check_format(name, MESSAGE_FORMATS), options, topic)
    format.key_format = _of_keys(name, options, topic)
    envelope, by_field = options.get("envelope"), options.get("upsert_key") is not None
    format.deletes_by_key = envelope == "debezium" or bool(options.get("upsert") and not by_field)
    if envelope == "debezium":
        if isinstance(format, JsonBatch):
            raise UsageError("--envelope debezium is for one event to a message, not json-batch")
        return Debezium(format)
    if format.deletes_by_key and isinstance(format, JsonBatch):
        raise UsageError(
            "the events of a json-batch message share its key, so --upsert cannot tell them "
            "apart. Name the field that does, with --upsert-key"
        )
    return Flattened(format) if envelope and (format.deletes_by_key or by_field) else format


def require_registry(format: Format) -> None:
    """Raise UsageError now if the values or the keys will need a registry, and have none."""
    keys = format.key_format.format if isinstance(format.key_format, SchemaKeys) else None
    for each in underlying(format), keys:
        if isinstance(each, Registered):
            each.registry()


def once_decoded(format: Format) -> Format:
    """How to read records that stand for a format's messages, and are JSON, not binary."""
    if not isinstance(underlying(format), BinaryFormat):
        return format
    json = Json()
    json.deletes_by_key = format.deletes_by_key
    return type(format)(json) if isinstance(format, ChangeEvents) else json


def _of_keys(of_values: str, options: FormatOptions, topic: str) -> KeyFormat:
    enveloped = bool(options.get("envelope"))
    match options.get("key_format") or ("avro" if enveloped and of_values == "avro" else "text"):
        case "text":
            return KeyFormat(enveloped=enveloped)
        case "json":
            return JsonKeys(enveloped=enveloped)
        case "avro":
            avro = Avro(options.get("schema_registry"), topic, of_keys=True, of_connect=enveloped)
            return ConnectKeys(avro) if enveloped else SchemaKeys(avro)
        case "protobuf":
            return SchemaKeys(_protobuf_keys(of_values, options, topic))
        case name:
            return BinaryKeys(name)


def _protobuf_keys(of_values: str, options: FormatOptions, topic: str) -> BinaryFormat:
    """If only the keys are Protobuf, `message` can be meant for nothing else."""
    alone = of_values != "protobuf"
    if not options.get("proto"):
        return Protobuf(options.get("schema_registry"), topic, of_keys=True)
    message = options.get("key_message") or (options.get("message") if alone else None)
    return _bare(options, message, of_keys=True)


def _bare(options: FormatOptions, message: str | None, *, of_keys: bool = False) -> BinaryFormat:
    from streamagg.formats.protobuf.bare import BareProtobuf

    return BareProtobuf(options.get("proto") or "", message, of_keys=of_keys)


def _of_values(name: str, options: FormatOptions, topic: str) -> Format:
    if options.get("envelope") and name not in ("json", "json-batch", "avro"):
        raise UsageError(f"--envelope is for JSON or Avro, not {name}")
    if name == "csv":
        if not (columns := options.get("columns")):
            raise UsageError("CSV messages have no header: name their columns, as in --columns a,b")
        return Csv(
            columns,
            options.get("delimiter") or ",",
            decimal=options.get("decimal"),
            null=options.get("null", ()),
            no_quotes=options.get("no_quotes", False),
        )
    for option in "decimal", "null", "no_quotes":
        if options.get(option):
            raise UsageError(f"--{option.replace('_', '-')} is for CSV, not {name}")
    if name == "avro":
        return Avro(options.get("schema_registry"), topic, of_connect=bool(options.get("envelope")))
    if name == "protobuf":
        if options.get("proto") and (options.get("message") or not options.get("key_message")):
            return _bare(options, options.get("message"))
        return Protobuf(options.get("schema_registry"), topic)
    if name == "text":
        return Text()
    json = Enveloped() if options.get("envelope") else Json()
    return JsonBatch(json) if name == "json-batch" else json

"""Schemas to descriptors, by Google's `protoc`.

It runs as a process of its own, so that no schema can crash or stall a worker.
"""

import base64
import binascii
import contextlib
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from streamagg.errors import UnavailableError

_TIMEOUT = 30  # seconds
_ROOT = "streamagg-schema.proto"
_NAME = re.compile(r"(?:\w[\w.@+-]*/)*\w[\w.@+-]*", re.ASCII).fullmatch  # stays in its folder
_NO_ERROR = re.compile(r"^WARNING:|^[IW]\d{4} |: warning:|^$").search  # of protoc's lines
_META = "confluent/meta.proto"
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_STAND_IN = "no_standard_descriptor_accessor"  # for `map_entry`, which protoc refuses in a text


class SchemaError(ValueError):
    """It is not valid, and never will be."""


def compile_file(file: Path) -> Any:
    """Its descriptor. Imports are looked for beside it, and then in each folder above."""
    file = file.absolute()
    return _descriptor(_protoc(f"./{file.name}", file.parent, [Path(), *file.parents[1:]]))


def compile_registered(schema: str, imports: Mapping[str, str]) -> Any:
    """A registry gives each schema as text, or as a descriptor in base64."""
    with _scratch() as temporary:
        folder, compiled = Path(temporary, "texts"), descriptor_pb2.FileDescriptorSet()
        folder.mkdir()
        for name, text in {**imports, _ROOT: schema}.items():
            if file := _decoded(text):
                file.name = name
                compiled.file.append(file)
            else:
                _save(folder, name, text)
        given = Path(temporary, "given")
        given.write_bytes(compiled.SerializeToString())
        files = _protoc(_ROOT, folder, [Path()], f"--descriptor_set_in={given}")
    for file in files:
        _restore_entries(file.message_type)
    return _descriptor(files)


@contextlib.contextmanager
def _scratch() -> Iterator[str]:
    """A full disk must not make a schema invalid."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
    except OSError as error:
        raise UnavailableError(f"Protobuf's compiler needs a temporary folder: {error}") from None


def _decoded(text: str) -> descriptor_pb2.FileDescriptorProto | None:
    try:
        return descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (binascii.Error, ValueError, DecodeError):
        return None


def _save(folder: Path, name: str, text: str) -> None:
    """Confluent's registry prints two things that protoc refuses."""
    if not _NAME(name) or len(name) > 200:
        raise SchemaError(f"it imports {name!r:.60}, which is not a plain, relative path")
    text = _MAP_ENTRY.sub(f"option {_STAND_IN} = true;", text)
    if "(confluent." in text and _META not in text:
        text += f'\nimport "{_META}";'
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise SchemaError(f"it imports {name!r}, which is both a file and a folder") from None


def _restore_entries(messages: Sequence[descriptor_pb2.DescriptorProto]) -> None:
    for message in messages:
        _restore_entries(message.nested_type)
        names = [field.name for field in message.field]
        if getattr(message.options, _STAND_IN) and names == ["key", "value"]:
            message.options.map_entry = True


def _protoc(
    name: str, folder: Path, includes: Sequence[Path], *flags: str
) -> Sequence[descriptor_pb2.FileDescriptorProto]:
    """The file, after all that it imports."""
    with _scratch() as temporary:
        output = Path(temporary, "compiled")
        command = [
            *(sys.executable, "-P", _origin("grpc_tools.protoc"), *flags),
            *(f"--proto_path={each}" for each in [*includes, *_built_in()]),
            *("--include_imports", f"--descriptor_set_out={output}", name),
        ]
        try:
            done = subprocess.run(command, capture_output=True, cwd=folder, timeout=_TIMEOUT)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnavailableError(f"protoc did not finish: {type(error).__name__}") from None
        if not done.returncode:
            return list(descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file)
    lines = done.stderr.decode(errors="replace").splitlines()
    errors = [line for line in lines if not _NO_ERROR(line)] or ["no reason is given"]
    if done.returncode != 1 or errors[0].startswith(("Traceback", str(output))):  # not the schema's
        raise UnavailableError(f"protoc failed with status {done.returncode}: {errors[-1]:.200}")
    raise SchemaError(f"{errors[0].removeprefix(f'{_ROOT}:').strip():.200}")


def _origin(module: str) -> str:
    if not (spec := importlib.util.find_spec(module)) or not spec.origin:
        raise UnavailableError(f"Protobuf needs {module}; install streamagg again")
    return spec.origin


def _built_in() -> list[str]:
    """Where the imports are that need no reference. protoc adds google/protobuf by itself."""
    types = Path(_origin("google.type.date_pb2")).parent
    return [f"google/type={types}", f"confluent={Path(__file__).with_name('confluent')}"]


def _descriptor(files: Sequence[descriptor_pb2.FileDescriptorProto]) -> Any:
    pool: Any = descriptor_pool.DescriptorPool()
    try:
        for file in files:
            pool.Add(file)
        return pool.FindFileByName(files[-1].name)
    except (TypeError, KeyError, ValueError) as error:
        raise SchemaError(f"{error!s:.200}") from None

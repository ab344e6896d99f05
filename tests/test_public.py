"""What has been offered stays. `public.txt` lists it, and only ever gains lines."""

import dataclasses
import importlib
import inspect
import re
import tomllib
from pathlib import Path

import click
from manual import PAGES, ROOT

from streamagg.cli import main
from streamagg.engine.summary import Summary
from streamagg.web.access import Access
from streamagg.web.client.client import Reader
from streamagg.web.client.connection import Options
from streamagg.web.server.app import _application
from streamagg.web.server.catalogue import Catalogue

PROMISED = set(Path(__file__).with_name("public.txt").read_text().splitlines())
MANUAL = "".join(page.read_text() for page in PAGES)
MODULES = "streamagg", "streamagg.testing", "streamagg.sequences", "streamagg.spark"


def parameters(name, function):
    yield name
    if not callable(function) or (inspect.isclass(function) and issubclass(function, Exception)):
        return
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} as argument {place}"
        elif each.kind is each.KEYWORD_ONLY:
            yield f"{name} takes {each.name}"
        if each.default is not each.empty:
            yield f"{name} can do without {each.name}"


def members(cls):
    """Its own, and those of its private bases."""
    bases = [base for base in cls.__bases__ if base.__name__.startswith("_") or base is Reader]
    names = [member for each in (cls, *bases) for member in vars(each) | _fields(each)]
    return [name for name in names if name != "keys"]  # which an Answer has only to refuse dict()


def _fields(cls):
    return vars(cls).get("__annotations__", {}) if dataclasses.is_dataclass(cls) else {}


def python_names():
    """A class's members count if the manual names them."""
    for module in MODULES:
        for name in (space := importlib.import_module(module)).__all__:
            yield from parameters(f"{module}.{name}", thing := getattr(space, name))
            builtin = thing.__module__.startswith("streamagg.aggregators")
            for member in members(thing) if inspect.isclass(thing) and not builtin else ():
                if member[0] != "_" and re.search(rf"\.{member}\(|`\.?{member}[`(]", MANUAL):
                    yield from parameters(f"{module}.{name}.{member}", getattr(thing, member, None))
    yield from (f"a client's query takes {option}" for option in Options.__annotations__)


def flags():
    context = click.Context(main)
    for name in main.list_commands(context):
        for each in main.get_command(context, name).params:
            if isinstance(each, click.Option):
                yield from (f"streamagg {name} {flag}" for flag in each.opts + each.secondary_opts)


def routes():
    for route in _application(Catalogue([], None), Access()).router.routes():
        path = route.resource.canonical
        if route.method == "GET" and not path.startswith(("/snapshots", "/static")):
            yield f"GET {path}"


def summary_fields():
    return (f"a table's summary has {field}" for field in Summary.__struct_fields__)


def offered():
    return {*python_names(), *flags(), *routes(), *summary_fields()}


def test_nothing_that_was_offered_has_gone():
    assert PROMISED - offered() == set()


def test_whatever_is_offered_is_listed():
    assert offered() - PROMISED == set()


def test_the_reference_has_every_name_and_flag():
    reference = (ROOT / "docs/reference/commands.md").read_text()
    names = [name for module in MODULES for name in importlib.import_module(module).__all__]
    names += (line.split()[-1] for line in flags())
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_a_wheel_has_every_package():
    root = Path(__file__).parents[1]
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = (file.parent.relative_to(root).parts for file in root.glob("streamagg/**/__init__.py"))
    assert sorted(listed) == sorted(["streamagg.topics", *map(".".join, found)])

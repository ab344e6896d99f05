"""The manifest in the manual. No cluster runs it."""

import copy

import kubernetes_validate
import pytest
import yaml
from kubernetes_validate.utils import all_versions
from manual import ROOT

from streamagg.cli.commands import worker
from streamagg.web.access import Access
from streamagg.web.server.app import _application
from streamagg.web.server.catalogue import Catalogue

OBJECTS = list(yaml.safe_load_all((ROOT / "docs/operating/kubernetes.yaml").read_text()))
DEPLOYMENT, SERVICE, BUDGET = OBJECTS
POD = DEPLOYMENT["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]


@pytest.mark.parametrize("version", ["1.30", all_versions()[-1]])
def test_it_fits_the_schemas_which_notice_a_slip(version):
    for each in OBJECTS:
        kubernetes_validate.validate(each, version, strict=True)
    misspelt = copy.deepcopy(DEPLOYMENT)
    misspelt["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["timeout"] = 5
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, version, strict=True)


def test_its_flags_ports_and_probes_are_the_workers():
    command, *flags = CONTAINER["args"]
    assert command == "worker"
    flags = [f"--job={__file__}" if flag.startswith("--job=") else flag for flag in flags]
    given = worker.command.make_context(command, flags).params
    (port,) = CONTAINER["ports"]
    assert given["advertise"] == f"http://$({CONTAINER['env'][0]['name']}):{given['port']}"
    assert port["containerPort"] == given["port"]
    assert SERVICE["spec"]["ports"][0]["targetPort"] == port["name"]
    labels = POD["metadata"]["labels"]
    assert SERVICE["spec"]["selector"] == BUDGET["spec"]["selector"]["matchLabels"] == labels

    routes = _application(Catalogue([], None), Access()).router.routes()
    paths = {route.resource.canonical for route in routes}
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        asked = CONTAINER[probe]["httpGet"]
        assert asked["path"] in paths and asked["port"] == port["name"]

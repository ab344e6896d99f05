"""The manifest in the manual. No cluster runs it."""

import copy

import kubernetes_validate
import pytest
import yaml
from kubernetes_validate.utils import all_versions
from manual import ROOT

OBJECTS = list(yaml.safe_load_all((ROOT / "docs/kubernetes.yaml").read_text()))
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

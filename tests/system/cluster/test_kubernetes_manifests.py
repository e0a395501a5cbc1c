"""What a real API server makes of the manifests."""

import json
import os
import re

import pytest

from harness.kube_control import MANIFESTS, ControlPlane
from harness.product import SANITIZER_RUNTIME

__test__ = not SANITIZER_RUNTIME
pytestmark = [pytest.mark.full,
              pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def manifest(name, old="", new=""):
    text = (MANIFESTS / name).read_text()
    assert old in text
    return text.replace(old, new)


def submit(cluster, text, **kwargs):
    return cluster.kubectl("create", "--filename=-", "--dry-run=server", "--validate=strict",
                           "--warnings-as-errors", input=text, **kwargs)


def objections(cluster, text, level):
    """Pod Security refuses pods, and not the workloads that would make them."""
    cluster.enforce("default", level)
    (template,) = cluster.kubectl("create", "--filename=-", "--dry-run=server",
                                  "--output=jsonpath={.spec.template}{'\\n'}",
                                  input=text).stdout.strip().splitlines()
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"},
           "spec": json.loads(template)["spec"]}
    result = cluster.create(pod, "--dry-run=server", status=None)
    cluster.enforce("default", "privileged")
    if result.returncode == 0:
        return set()
    reasons = result.stderr.partition(f'violates PodSecurity "{level}:latest": ')[2]
    assert reasons, result.stderr
    return set(re.sub(r" \(.*?\)", "", reasons).strip().split(", "))


@pytest.mark.parametrize("name", sorted(path.name for path in MANIFESTS.glob("*.yaml")))
def test_a_manifest_is_accepted_without_a_warning(cluster, name):
    text = manifest(name)
    assert submit(cluster, text).stdout.count(" created") == text.count("\nkind: ")


@pytest.mark.parametrize("name", sorted(path.name for path in MANIFESTS.glob("*.yaml")))
def test_no_pod_has_the_kubelet_change_the_group_of_its_volumes(cluster, name):
    contexts = cluster.kubectl("create", "--filename=-", "--dry-run=server",
                               "--output=jsonpath={.spec.template.spec.securityContext}",
                               input=manifest(name)).stdout
    assert "runAsUser" in contexts and "fsGroup" not in contexts


@pytest.mark.parametrize("name, old, new, complaint", [
    ("pool.yaml", "publishNotReadyAddresses", "publishNotReady", "unknown field"),
    ("pool.yaml", "containerPort: 7457", "containerPort: 74570", "between 1 and 65535"),
    ("job.yaml", "{name: cache, mountPath", "{name: cash, mountPath", 'Not found: "cash"')])
def test_a_broken_manifest_is_refused(cluster, name, old, new, complaint):
    assert complaint in submit(cluster, manifest(name, old, new), status=1).stderr


def test_the_plain_job_is_admitted_at_the_restricted_level(cluster):
    assert objections(cluster, manifest("job.yaml"), "restricted") == set()


def test_it_would_not_be_if_it_kept_its_capabilities(cluster):
    careless = manifest("job.yaml", "{drop: [ALL]}", "{}")
    assert objections(cluster, careless, "restricted") == {"unrestricted capabilities"}


def test_the_pooled_job_is_restricted_but_for_its_volume(cluster):
    text = manifest("pool-job.yaml")
    assert objections(cluster, text, "restricted") == {"restricted volume types"}


def test_the_pool_takes_only_a_directory_and_the_network_from_its_node(cluster):
    assert objections(cluster, manifest("pool.yaml"), "baseline") == {
        "hostPath volumes", "host namespaces", "hostPort"}

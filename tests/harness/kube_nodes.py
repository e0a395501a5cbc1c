"""Stands in for the kubelets and the DNS of a cluster, by what its API server says."""

import base64
import json
import re
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Callable, Mapping

from harness.kube_container import Container, Image, Mount
from harness.kube_control import SUBNET, ControlPlane, Object, passes_probe
from harness.server import PATIENCE_SECONDS

CAPACITY = {"cpu": "8", "memory": "64Gi", "ephemeral-storage": "1Ti", "pods": "10"}


def expand(text: str, env: Mapping[str, str]) -> str:
    """As Kubernetes does, it leaves a reference to an unknown variable as it is."""
    return re.sub(r"\$\((\w+)\)", lambda found: env.get(found[1], found[0]), text)


class Pod:
    """`containers` has those that have started, by name."""

    def __init__(self, nodes: "Nodes", pod: Object) -> None:
        self.nodes, self.spec = nodes, pod["spec"]
        self.name, self.namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self.node: str = self.spec["nodeName"]
        self.directory: Path = nodes.directory / self.node / "pods" / self.name
        self.directory.mkdir(parents=True)
        self.address = (nodes.addresses[self.node] if self.spec.get("hostNetwork")
                        else f"{SUBNET}.{100 + len(nodes.pods)}")
        self.fields = {"status.podIP": self.address, "metadata.namespace": self.namespace,
                       **{f"metadata.labels['{name}']": value
                          for name, value in pod["metadata"]["labels"].items()}}
        self.containers: dict[str, Container] = {}
        self.phase, self.ready, self.deleted = "New", False, False

    def _data(self, kind: str, reference: Object) -> dict[str, str]:
        text = self.nodes.cluster.kubectl(
            "get", kind, reference["name"], "-n", self.namespace, "--output=jsonpath={.data}",
            f"--ignore-not-found={reference.get('optional', False)}").stdout
        return {name: base64.b64decode(value).decode() if kind == "secret" else value
                for name, value in json.loads(text or "{}").items()}

    def _env(self, container: Object) -> dict[str, str]:
        env: dict[str, str] = {}
        for source in container.get("envFrom", []):
            ((kind, reference),) = source.items()
            env |= self._data(kind.removesuffix("Ref").lower(), reference)
        for variable in container.get("env", []):
            match variable:
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    value = self.fields[path]
                case {"valueFrom": {"secretKeyRef": reference}}:
                    value = self._data("secret", reference)[reference["key"]]
                case _:
                    value = expand(variable["value"], env)
            env[variable["name"]] = value
        return env

    def _volume(self, name: str) -> Path:
        (volume,) = (it for it in self.spec["volumes"] if it["name"] == name)
        match volume:
            case {"emptyDir": _}:
                path, mode = self.directory / name, 0o777
            case {"hostPath": {"path": str(on_node), "type": "DirectoryOrCreate"}}:
                path, mode = self.nodes.directory / self.node / on_node.lstrip("/"), 0o755
            case {"persistentVolumeClaim": {"claimName": str(claim), "readOnly": True}}:
                path, mode = self.nodes.directory / "claims" / claim, 0o755
            case _:
                raise ValueError(f"cannot provide {volume}")
        if not path.exists():
            path.mkdir(parents=True)
            path.chmod(mode)
        return path

    def _mounts(self, container: Object) -> list[Mount]:
        mounts = [(self._volume(it["name"]), it["mountPath"], it.get("readOnly", False))
                  for it in container["volumeMounts"]]
        policy = "ClusterFirstWithHostNet" if self.spec.get("hostNetwork") else "ClusterFirst"
        if self.spec["dnsPolicy"] == policy:
            mounts.append((self.nodes.hosts, "/etc/hosts", True))
        return mounts

    def _has_ended(self, container: Object) -> bool:
        """Starts it first, if need be. A failure fails the test."""
        name = container["name"]
        if name not in self.containers:
            image, env = self.nodes.images[container["image"]], self._env(container)
            words = container.get("command", image.entrypoint) + container.get("args", [])
            self.containers[name] = Container(
                image, [expand(word, env) for word in words], env, self._mounts(container),
                self.spec["securityContext"] | container["securityContext"],
                self.spec.get("shareProcessNamespace", False), self.directory / f"{name}.log")
        status = self.containers[name].process.poll()
        assert not status, f"{self.name}/{name} exited with {status}\n{self.nodes.logs()}"
        return status == 0

    def _passes(self, container: Object, probe: Object) -> bool:
        if "exec" in probe:
            running = self.containers[container["name"]]
            return running.execute(*probe["exec"]["command"], status=None).returncode == 0
        ports = {it["name"]: it["containerPort"] for it in container["ports"]}
        port, path = ports[probe["httpGet"]["port"]], probe["httpGet"]["path"]
        return passes_probe(HTTPConnection(self.address, port, probe["timeoutSeconds"]), path)

    def _step(self) -> tuple[str, bool]:
        """Returns the phase, and whether every probe passes."""
        containers = self.spec["containers"]
        if not all(map(self._has_ended, self.spec["initContainers"])):
            return "Pending", False
        if all([self._has_ended(it) for it in containers]):
            return "Succeeded", False
        return "Running", self.phase == "Running" and all(
            self._passes(it, it[probe]) for it in containers
            for probe in ["readinessProbe", "livenessProbe"] if probe in it)

    def sync(self) -> None:
        state = self._step()
        if state != (self.phase, self.ready):
            self.phase, self.ready = state
            status = {"phase": self.phase, "podIP": self.address, "podIPs": [{"ip": self.address}],
                      "conditions": [{"type": "Ready", "status": str(self.ready)}]}
            self.nodes.cluster.kubectl("patch", "pod", self.name, "-n", self.namespace,
                                       "--subresource=status", "-p", json.dumps({"status": status}))

    def delete(self) -> None:
        for container in self.containers.values():
            container.terminate(self.spec["terminationGracePeriodSeconds"])
        self.nodes.cluster.kubectl("delete", "pod", self.name, "-n", self.namespace, "--force",
                                   "--wait=false")
        self.deleted = True


class Nodes:
    """A context manager. Pods start, stop and are probed only during `run_until`."""

    def __init__(self, cluster: ControlPlane, directory: Path, images: Mapping[str, Image],
                 names: list[str]) -> None:
        self.cluster, self.directory, self.images = cluster, directory, images
        self.addresses = {name: f"{SUBNET}.{10 + number}" for number, name in enumerate(names)}
        self.pods: dict[str, Pod] = {}
        self.hosts = directory / "hosts"

    def __enter__(self) -> "Nodes":
        self.directory.mkdir()
        self.hosts.touch()
        for name in self.addresses:
            self.cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
                                 "status": {"capacity": CAPACITY}})
        return self

    def __exit__(self, *_: Any) -> None:
        for pod in self.pods.values():
            for container in pod.containers.values():
                container.kill()

    def named(self, stem: str) -> list[Pod]:
        """The pods of a workload, in the order of their nodes."""
        return sorted((pod for pod in self.pods.values()
                       if pod.name.startswith(f"{stem}-") and not pod.deleted),
                      key=lambda pod: pod.node)

    def logs(self) -> str:
        return "".join(f"--- {pod.name}/{name}\n{container.output[-1000:]}"
                       for pod in self.pods.values() for name, container in pod.containers.items())

    def _publish(self, slices: list[Object]) -> None:
        text = "".join(
            f"{address} {it['metadata']['labels']['kubernetes.io/service-name']}"
            f".{it['metadata']['namespace']}.svc\n"
            for it in slices for endpoint in it["endpoints"] or []
            if endpoint["conditions"]["ready"] for address in endpoint["addresses"])
        # Containers have this very file, and must never find it empty.
        with open(self.hosts, "r+") as file:
            file.write(text.ljust(2048, "\n"))

    def _sync(self) -> None:
        things = self.cluster.get("pods,endpointslices", "--all-namespaces")["items"]
        self._publish([it for it in things if it["kind"] == "EndpointSlice"])
        for it in things:
            if it["kind"] != "Pod" or "nodeName" not in it["spec"]:
                continue
            uid = it["metadata"]["uid"]
            pod = self.pods[uid] = self.pods.get(uid) or Pod(self, it)
            if "deletionTimestamp" not in it["metadata"]:
                pod.sync()
            elif not pod.deleted:
                pod.delete()

    def run_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"it did not come true\n{self.logs()}"
            self._sync()
            time.sleep(0.2)

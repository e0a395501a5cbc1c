"""A real Kubernetes control plane, in a network namespace that has only loopback."""

import ctypes
import json
import os
import ssl
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from harness.conda import Environment
from harness.product import ROOT, Arg, Result, plain_env, run
from harness.server import Server
from harness.website import certificate

KUBERNETES = Environment("kubernetes", "etcd", "kubernetes-client=1.34", "kubernetes-server=1.34")
MANIFESTS = ROOT / "scripts/kubernetes"
CLONE_NEWNET = 0x40000000
# Kubernetes refuses 127.0.0.0/8 for an endpoint, so loopback gets these addresses too.
SUBNET = "192.0.2"
TOKEN = "a-token-for-tests"

Object = dict[str, Any]


@contextmanager
def own_network() -> Iterator[None]:
    """Moves this thread, and so all that it starts, out of reach of any other network."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with open("/proc/thread-self/ns/net") as outside:
        check(libc.unshare(CLONE_NEWNET))
        try:
            run(["ip", "link", "set", "lo", "up"])
            run(["ip", "address", "add", f"{SUBNET}.1/24", "dev", "lo"])
            yield
        finally:
            check(libc.setns(outside.fileno(), CLONE_NEWNET))


def passes_probe(connection: HTTPConnection, path: str) -> bool:
    with closing(connection), suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


class Etcd(Server):
    def command(self) -> Sequence[Arg]:
        return [KUBERNETES.program("etcd"), f"--data-dir={self.directory}/data",
                f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}",
                "--listen-peer-urls=http://127.0.0.1:0"]


class Component(Server):
    """One of Kubernetes's own servers."""

    scheme = "https"

    def __init__(self, directory: Path, name: str, tls: tuple[Path, Path], *flags: str) -> None:
        super().__init__(directory / name)
        self.name = name
        self.flags = [f"--tls-cert-file={tls[0]}", f"--tls-private-key-file={tls[1]}", *flags]

    def command(self) -> Sequence[Arg]:
        return [KUBERNETES.program(self.name), "--bind-address=127.0.0.1",
                f"--secure-port={self.port}", *self.flags]


class ApiServer(Component):
    def __init__(self, directory: Path, tls: tuple[Path, Path], etcd: Etcd) -> None:
        tokens = directory / "tokens.csv"
        tokens.write_text(f"{TOKEN},admin,admin,system:masters\n")
        super().__init__(
            directory, "kube-apiserver", tls, f"--etcd-servers={etcd.url}",
            f"--token-auth-file={tokens}", "--authorization-mode=RBAC",
            f"--advertise-address={SUBNET}.1", "--service-cluster-ip-range=198.51.100.0/24",
            "--service-account-issuer=tests", f"--service-account-key-file={tls[0]}",
            f"--service-account-signing-key-file={tls[1]}",
            # Only a real kubelet's heartbeat would lift that taint from a new node.
            "--disable-admission-plugins=TaintNodesByCondition")
        self.trust = ssl.create_default_context(cafile=tls[0])

    def is_ready(self) -> bool:
        """It listens much earlier, and the controller manager would give up on it."""
        return passes_probe(HTTPSConnection("127.0.0.1", self.port, timeout=10, context=self.trust),
                            "/readyz")


class ControlPlane(ExitStack):
    """It makes pods and assigns them to nodes, but nothing runs them. It needs root."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory
        self.config = directory / "kubeconfig"
        # Installed now, while there is a network.
        self.programs = KUBERNETES.program("kubectl").parent

    def __enter__(self) -> "ControlPlane":
        with ExitStack() as started:
            started.enter_context(own_network())
            tls = certificate(self.directory / "tls", "IP:127.0.0.1")
            etcd = started.enter_context(Etcd(self.directory / "etcd"))
            api = started.enter_context(ApiServer(self.directory, tls, etcd))
            self._write_config(api, tls[0])
            client = [f"--kubeconfig={self.config}", "--leader-elect=false"]
            started.enter_context(Component(
                self.directory, "kube-controller-manager", tls, *client,
                "--controllers=daemonset,endpointslice,job,persistentvolume-binder,serviceaccount"))
            started.enter_context(Component(self.directory, "kube-scheduler", tls, *client))
            self.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=100s")
            self.push(started.pop_all())
        return self

    def _write_config(self, api: Component, authority: Path) -> None:
        self.config.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "tests",
            "clusters": [{"name": "tests", "cluster": {"server": api.url,
                                                       "certificate-authority": str(authority)}}],
            "users": [{"name": "tests", "user": {"token": TOKEN}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}]}))

    @property
    def env(self) -> dict[str, str]:
        """For a shell in which `kubectl` reaches this cluster."""
        return {**plain_env(), "KUBECONFIG": str(self.config), "HOME": str(self.directory),
                "PATH": f"{self.programs}:{os.environ['PATH']}"}

    def kubectl(self, *args: Arg, **kwargs: Any) -> Result:
        return run([self.programs / "kubectl", *args], env=self.env, **kwargs)

    def get(self, *args: str) -> Object:
        return dict(json.loads(self.kubectl("get", "--output=json", *args).stdout))

    def create(self, thing: Mapping[str, Any], *flags: str, **kwargs: Any) -> Result:
        return self.kubectl("create", "--filename=-", *flags, input=json.dumps(thing), **kwargs)

    def enforce(self, namespace: str, level: str) -> None:
        """Holds a namespace to a Pod Security Standard."""
        self.kubectl("label", "namespace", namespace, "--overwrite",
                     f"pod-security.kubernetes.io/enforce={level}")

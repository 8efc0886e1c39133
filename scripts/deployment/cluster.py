"""A real Kubernetes API server with no nodes: it validates and stores objects, and runs none of them."""

import base64
import json
import os
import re
import secrets
import subprocess
from typing import Any

import yaml

from machine import ROOT, Machine, free_port, run, until

CHART = ROOT / "helm/partida"

type Object = dict[str, Any]


class Cluster:
    def __init__(self, machine: Machine) -> None:
        folder, token, port = machine.folder, secrets.token_hex(), free_port()
        # Nothing of the developer's environment, so that no other cluster can be reached.
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "config")}
        log = machine.enter_context((folder / "log").open("w"))
        quiet = {"env": self.env, "cwd": folder, "stdout": log, "stderr": subprocess.STDOUT}

        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        urls = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}"]
        machine.spawn("etcd", *urls, **quiet)

        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "key", 2048)
        options = f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --cert-dir=. --token-auth-file=tokens --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount
            --service-account-issuer=local --service-account-key-file=key --service-account-signing-key-file=key"""
        server = machine.spawn("kube-apiserver", *options.split(), **quiet)
        machine.callback(server.kill)

        address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "local", "cluster": address}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        (folder / "config").write_text(json.dumps(config))
        until(server, lambda: self.kubectl("get", "--raw", "/readyz"))
        self.kubectl("create", "-f", "-", input=yaml.dump_all(map(operator_kind, ["ServiceMonitor", "PrometheusRule"])))
        self.kubectl("wait", "--for=condition=established", "crd", "--all")

    def kubectl(self, *arguments: object, input: str = "") -> str:
        return run("kubectl", "--warnings-as-errors", *arguments, env=self.env, input=input)

    def helm(self, *arguments: object) -> str:
        return run("helm", *arguments, env=self.env)


def operator_kind(kind: str) -> Object:
    """Makes a kind of the Prometheus Operator known. Its schema is not at hand, so any content passes."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


class Release:
    """The chart, installed as `partida` in a namespace that demands the restricted Pod Security Standard."""

    def __init__(self, cluster: Cluster, *options: object) -> None:
        self.cluster, self.options, self.namespace = cluster, options, f"test-{secrets.token_hex(4)}"
        cluster.kubectl("create", "namespace", self.namespace)
        cluster.kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/warn=restricted")
        self.apply()

    def apply(self) -> None:
        # With no nodes, a hook would never end. The tests run the hooks themselves.
        self.helm("upgrade", "partida", CHART, "--install", "--no-hooks", *self.options)
        self.manifest = self.helm("get", "manifest", "partida") + self.helm("get", "hooks", "partida")
        self.objects: list[Object] = list(filter(None, yaml.safe_load_all(self.manifest)))

    def helm(self, *arguments: object) -> str:
        return self.cluster.helm("--namespace", self.namespace, *arguments)

    def kubectl(self, *arguments: object, input: str = "") -> str:
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, input=input)

    def all(self, kind: str) -> list[Object]:
        return [it for it in self.objects if it["kind"] == kind]

    def secret(self, name: str, key: str) -> str:
        return base64.b64decode(json.loads(self.kubectl("get", "secret", name, "-o", "json"))["data"][key]).decode()

    def launch_of(self, workload: Object) -> tuple[Object, list[str], dict[str, str]]:
        """A workload's one container, with its arguments and environment as a kubelet would resolve them."""
        (container,) = workload["spec"].get("template", workload)["spec"]["containers"]
        env = {
            it["name"]: it["value"] if "value" in it else self.secret(**it["valueFrom"]["secretKeyRef"])
            for it in container["env"]
        }
        return container, [re.sub(r"\$\((\w+)\)", lambda it: env[it[1]], arg) for arg in container.get("args", [])], env

"""A real Kubernetes API server on loopback, and releases of the chart on it. Nothing here runs a pod."""

import json
import os
import secrets
import shlex
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import background, run, wait_for

REPOSITORY = Path(__file__).parents[2]
CHART = REPOSITORY / "deploy/chart"
KINDS = "deployments,services,secrets,serviceaccounts,networkpolicies,cronjobs,jobs,horizontalpodautoscalers"
_ETCD = "http://127.0.0.1:2379"


class ControlPlane:
    def __init__(self, folder):
        self.bin = folder / "bin"  # kubectl and helm, tied to this server

    def kubectl(self, *arguments, **options):
        return run(self.bin / "kubectl", *arguments, **options)

    def helm(self, *arguments, **options):
        return run(self.bin / "helm", *arguments, **options)

    def release(self, name="gddist"):
        """Not yet installed, in a new namespace."""
        namespace = f"test-{secrets.token_hex(4)}"
        metadata = {"name": namespace, "labels": {"pod-security.kubernetes.io/warn": "restricted"}}
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        self.kubectl("create", "--filename=-", input=json.dumps(manifest))
        return Release(self, name, namespace)


@dataclass
class Release:
    plane: ControlPlane
    name: str
    namespace: str

    def kubectl(self, *arguments, **options):
        return self.plane.kubectl("--namespace", self.namespace, *arguments, **options)

    def helm(self, verb, values, *arguments, **options):
        place = (self.name, CHART, "--namespace", self.namespace)
        return self.plane.helm(verb, *place, "--values=-", *arguments, input=json.dumps(values), **options)

    def objects(self):
        """By kind and name."""
        items = json.loads(self.kubectl("get", KINDS, "--output=json").stdout)["items"]
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in items}

    def commands(self):
        """The indented blocks of the release's notes."""
        notes = self.plane.helm("get", "notes", self.name, "--namespace", self.namespace).stdout
        return [block for block in notes.split("\n\n") if block.startswith("  ")]

    def shell(self, script, env=None, **options):
        env = os.environ | (env or {})
        env["PATH"] = f"{self.plane.bin}:{env['PATH']}"
        return run("bash", "-euo", "pipefail", "-c", script, env=env, **options)

    def submit_job(self, folder, text):
        """Creates a Job by the command in the notes."""
        (folder / "job.yaml").write_text(text)
        (folder / "deploy").symlink_to(CHART.parent)
        (command,) = (block for block in self.commands() if "helm template" in block)
        self.shell(command, cwd=folder)
        (job,) = (item for item in self.objects().values() if item["kind"] == "Job")
        return job


def pod_template(workload):
    spec = workload["spec"]
    return (spec["jobTemplate"]["spec"] if workload["kind"] == "CronJob" else spec)["template"]


@contextmanager
def control_plane(folder):
    plane, token, key = ControlPlane(folder), secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
    _write_clients(folder, plane.bin, token)
    etcd = ["etcd", f"--data-dir={folder}/etcd", f"--listen-client-urls={_ETCD}", f"--advertise-client-urls={_ETCD}"]
    server = [
        "kube-apiserver",
        f"--etcd-servers={_ETCD}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens.csv",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    with background(folder / "etcd.log", *etcd), background(folder / "api-server.log", *server):
        wait_for("the API server", lambda: not plane.kubectl("get", "--raw=/readyz", check=False).returncode)
        yield plane


def _write_clients(folder, programs, token):
    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (kubeconfig := folder / "kubeconfig").touch(0o600)
    kubeconfig.write_text(json.dumps(config))
    programs.mkdir()
    for name in ("kubectl", "helm"):
        command = shlex.join(["env", f"HOME={folder}", shutil.which(name), "--kubeconfig", str(kubeconfig)])
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)

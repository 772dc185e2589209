"""Runs a pod's template as a kubelet would: its own commands, environment, volumes and user, on a read-only root."""

import base64
import math
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import psutil
from control_plane import pod_template
from dask.utils import parse_bytes
from network import Host
from processes import PATIENCE_SECONDS, http_status, run, wait_for


def expand(text, env):
    """Kubernetes' rule for arguments and variables: $(NAME) is replaced if it is known, and $$ is one $."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


class Pod:
    def __init__(self, workload, objects, image, folder, names, claims):
        """`names` stands in for DNS, and `claims` has a folder for each volume claim."""
        template = pod_template(workload)
        self._spec, self._metadata = template["spec"], template["metadata"]
        self._objects, self._image, self._names, self._claims = objects, image, names, claims
        (self._container,) = self._spec["containers"]
        self.host = Host()
        self._folder = folder / f"{self._container['name']}-{self.host.name}"
        self._folder.mkdir()
        self.volumes = {volume["name"]: self._volume(volume) for volume in self._spec["volumes"]}
        self.log = self._folder / "errors.log"
        self.output = self._folder / "output.log"
        self.node_env = {}  # stands in for what differs between nodes
        self._process = None

    def initialise(self):
        for container in self._spec.get("initContainers", ()):
            self.execute(*container["args"], container=container)

    def start(self):
        """Starts the main container, or starts it again."""
        with self.output.open("a") as output, self.log.open("a") as log:
            command = self._command(self._container, self._container["args"])
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log)

    def execute(self, *arguments, container=None, **options):
        return run(*self._command(container or self._container, arguments), **options)

    def http_status(self, port, path):
        number = next(item["containerPort"] for item in self._container["ports"] if item["name"] == port)
        return http_status(f"http://{self.host.address}:{number}{path}")

    def await_probes(self):
        def passes(probe):
            assert self.running, self.log.read_text()
            return self.http_status(probe["port"], probe["path"]) == 200

        wait_for("the startup probe", lambda: passes(self._container["startupProbe"]["httpGet"]))
        wait_for("the liveness probe", lambda: passes(self._container["livenessProbe"]["httpGet"]))

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def exit_status(self):
        return self._process.wait(PATIENCE_SECONDS)

    def evict(self):
        """Fails if Kubernetes would have had to kill it."""
        self._first_process().terminate()
        self._process.wait(self._spec["terminationGracePeriodSeconds"])

    @contextmanager
    def frozen(self):
        (process := self._first_process()).suspend()
        yield
        process.resume()

    def kill(self):
        if self.running:
            self._first_process().kill()
            self._process.wait()

    def _first_process(self):
        (process,) = wait_for("the container", psutil.Process(self._process.pid).children)
        return process

    def _command(self, container, arguments):
        env, security = self._environment(container), self._spec["securityContext"]
        (hosts := self._folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in self._names.items()))
        mounts = {place: ("--ro-bind", path) for place, path in (self._image.files | {"/etc/hosts": hosts}).items()}
        for mount in container["volumeMounts"]:
            mounts[mount["mountPath"]] = (
                "--ro-bind" if mount.get("readOnly") else "--bind",
                self.volumes[mount["name"]],
            )
        command = [*self.host.enter, "bwrap", "--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
        for place, (option, source) in sorted(mounts.items()):
            command += ["--dir", os.path.dirname(place), option, source, place]
        command += ["--remount-ro", "/", "--chdir", "/", "--clearenv"]
        for name, text in (self._image.env | env | self.node_env).items():
            command += ["--setenv", name, text]
        command += ["setpriv", f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}"]
        command += [f"--groups={security['fsGroup']}" if "fsGroup" in security else "--clear-groups"]
        command += ["--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"]
        return [*command, *self._image.entrypoint, *(expand(argument, env) for argument in arguments)]

    def _environment(self, container):
        env = {}
        for source in container.get("envFrom", ()):
            env |= self._secret(source["secretRef"]["name"])
        for variable in container.get("env", ()):
            match variable.get("valueFrom"):
                case None:
                    text = expand(variable["value"], env)
                case {"fieldRef": {"fieldPath": path}}:
                    text = self._field(path)
                case {"resourceFieldRef": {"resource": resource}}:
                    bound, name = resource.split(".")
                    amount = container["resources"][bound][name]
                    text = str(math.ceil(int(amount[:-1]) / 1000) if amount.endswith("m") else parse_bytes(amount))
            env[variable["name"]] = text
        return env

    def _field(self, path):
        fields = {f"metadata.annotations['{key}']": text for key, text in self._metadata.get("annotations", {}).items()}
        return (fields | {"status.podIP": self.host.address})[path]

    def _secret(self, name):
        return {key: base64.b64decode(data).decode() for key, data in self._objects[f"Secret/{name}"]["data"].items()}

    def _volume(self, volume):
        (folder := self._folder / volume["name"]).mkdir()
        match volume:
            case {"emptyDir": _}:
                folder.chmod(0o777)
                return folder
            case {"persistentVolumeClaim": {"claimName": claim}}:
                return self._claims[claim]
            case {"secret": {"secretName": name, "defaultMode": mode}}:
                files = self._secret(name)
            case {"downwardAPI": {"items": items, "defaultMode": mode}}:
                files = {item["path"]: self._field(item["fieldRef"]["fieldPath"]) for item in items}
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(mode)
            shutil.chown(folder / name, group=self._spec["securityContext"].get("fsGroup", 0))
        return folder

"""The chart, against a real API server."""

import json

import pytest
from control_plane import CHART, pod_template
from pods import expand
from ruamel.yaml import YAML

LEAST = {"image": "gddist:1", "store": "s3://bucket/runs"}
APART = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "database"}}}
PLACED = {
    "podAnnotations": {"team": "pricing"},
    "nodeSelector": {"pool": "batch"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}},
}
MOST = {
    "image": "gddist:1",
    "imagePullSecrets": ["pull"],
    "s3": {"existingSecret": "keys", "region": "eu-west-1", "endpoint": "http://127.0.0.1:8333"},
    "serviceAccount": {"existingName": "reader"},
    "volume": {"existingClaim": "shared", "mountPath": "/mnt/shared/", "changeOwnership": True},
    "tls": {"existingSecret": "own"},
    "networkPolicy": {"clients": [{"podSelector": {"matchLabels": {"app": "pipeline"}}}]},
    "scheduler": PLACED,
    "client": PLACED,
    "worker": PLACED
    | {
        "resources": {"limits": {"cpu": "3500m", "memory": "16Gi"}},
        "scratch": {"size": "1Ti", "storageClass": "fast"},
        "autoscaling": {"enabled": True},
    },
    "submit": {"runId": "2024", "job": "data: {}"},
    "user": 1000660000,
    "group": 1000660000,
}
BARE = LEAST | {part: {"enabled": False} for part in ("tls", "networkPolicy", "resume")} | {"user": None, "group": None}
AWKWARD = 'it\'s "$(HOME)" $$ `id` {{ .Values }} #: [a, b] \\n é'


@pytest.fixture
def release(plane):
    return plane.release()


def admit(release, manifests):
    """Pod Security only warns about a workload, so a warning must count as a failure."""
    options = ("--dry-run=server", "--warnings-as-errors", "--validate=strict", "--filename=-")
    return release.kubectl("apply", *options, input=manifests, check=False)


def variables(workload):
    (container,) = pod_template(workload)["spec"]["containers"]
    return {item["name"]: item.get("value", item.get("valueFrom")) for item in container["env"]}


def selects(labels, workload):
    return labels.items() <= pod_template(workload)["metadata"]["labels"].items()


@pytest.mark.parametrize("values", [LEAST, MOST, BARE], ids=["least", "most", "bare"])
def test_every_object_is_valid_and_restricted(release, values):
    release.plane.helm("lint", "--strict", CHART, "--values=-", input=json.dumps(values))
    manifests = release.helm("template", values).stdout
    admitted = admit(release, manifests)
    assert admitted.returncode == 0, admitted.stderr
    for workload in YAML(typ="safe").load_all(manifests):
        if workload["kind"] in ("Deployment", "CronJob", "Job"):
            spec = pod_template(workload)["spec"]
            assert spec["automountServiceAccountToken"] is False
            for container in spec["containers"] + spec.get("initContainers", []):
                assert container["securityContext"]["readOnlyRootFilesystem"]


def test_a_pod_that_is_not_restricted_would_be_caught(release):
    manifests = release.helm("template", LEAST).stdout.replace("runAsNonRoot: true", "runAsNonRoot: false")
    refused = admit(release, manifests)
    assert refused.returncode
    assert "restricted" in refused.stderr


def test_install_upgrade_and_uninstall(release):
    release.helm("install", LEAST)
    before = release.objects()
    release.helm("upgrade", LEAST | {"worker": {"replicas": 5}})
    after = release.objects()
    assert after["Deployment/gddist-worker"]["spec"]["replicas"] == 5
    assert after["Secret/gddist-tls"]["data"] == before["Secret/gddist-tls"]["data"]
    for name in ("Deployment/gddist-scheduler", "Deployment/gddist-worker"):
        assert pod_template(after[name]) == pod_template(before[name]), "scaling must restart nothing"

    release.kubectl("delete", "secret", "gddist-tls")
    release.helm("upgrade", LEAST)
    assert release.objects()["Secret/gddist-tls"]["data"]["ca.crt"] != before["Secret/gddist-tls"]["data"]["ca.crt"]

    release.plane.helm("uninstall", release.name, "--namespace", release.namespace)
    assert release.objects() == {}


def test_an_upgrade_leaves_the_autoscalers_count_alone(release):
    values = LEAST | {"worker": {"autoscaling": {"enabled": True}}}
    release.helm("install", values)
    target = release.objects()["HorizontalPodAutoscaler/gddist-worker"]["spec"]["scaleTargetRef"]
    release.kubectl("scale", f"{target['kind']}/{target['name']}", "--replicas=7")
    release.helm("upgrade", values | {"image": "gddist:2"})
    assert release.objects()["Deployment/gddist-worker"]["spec"]["replicas"] == 7


def test_options_reach_the_right_pods(release):
    release.helm("install", MOST)
    objects = release.objects()
    assert not {"Secret/gddist-tls", "ServiceAccount/gddist-storage"} & set(objects)
    readers = ["Deployment/gddist-worker", "CronJob/gddist-resume", "Job/gddist-2024"]
    for name in [*readers, "Deployment/gddist-scheduler"]:
        template = pod_template(objects[name])
        spec, reads = template["spec"], name in readers
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        assert template["metadata"]["annotations"]["team"] == "pricing"
        assert all(spec[key] == PLACED[key] for key in ("nodeSelector", "tolerations", "affinity"))
        assert spec["imagePullSecrets"] == [{"name": "pull"}]
        assert spec["securityContext"]["runAsUser"] == MOST["user"]
        assert volumes["tls"]["secret"]["secretName"] == "own"
        assert ("data" in volumes, "envFrom" in spec["containers"][0]) == (reads, reads)
        assert spec.get("serviceAccountName") == ("reader" if reads else None)
        assert variables(objects[name]).get("GDDIST_STORE") == ("/mnt/shared/runs" if reads else None)
    assert variables(objects[readers[0]])["POD_CPUS"]["resourceFieldRef"]["resource"] == "limits.cpu"


CLAIM, SCRATCH = {"existingClaim": "shared"}, {"worker": {"scratch": {"storageClass": "fast"}}}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, set()),
        ({"volume": CLAIM}, set()),
        (SCRATCH, {"worker"}),
        (SCRATCH | {"volume": CLAIM | {"changeOwnership": False}}, set()),
        ({"volume": CLAIM | {"changeOwnership": True}}, {"worker", "resume", "first"}),
    ],
)
def test_the_users_volume_keeps_its_owners_unless_asked(release, values, expected):
    manifests = release.helm("template", LEAST | {"submit": {"runId": "first", "job": "a"}} | values).stdout
    workloads = [one for one in YAML(typ="safe").load_all(manifests) if one["kind"] in ("Deployment", "CronJob", "Job")]
    specs = {one["metadata"]["name"].removeprefix("gddist-"): pod_template(one)["spec"] for one in workloads}
    assert {name for name, spec in specs.items() if "fsGroup" in spec["securityContext"]} == expected
    modes = [one["secret"]["defaultMode"] for spec in specs.values() for one in spec["volumes"] if "secret" in one]
    assert modes == [0o444] * 4


def test_only_the_schedulers_port_is_open_to_clients(release):
    clients = MOST["networkPolicy"]["clients"]
    release.helm("install", LEAST | {"networkPolicy": {"clients": clients}})
    objects = release.objects()
    scheduler, *others = (
        objects[name] for name in ("Deployment/gddist-scheduler", "Deployment/gddist-worker", "CronJob/gddist-resume")
    )
    service, policy = objects["Service/gddist-scheduler"]["spec"], objects["NetworkPolicy/gddist-ingress"]["spec"]
    assert service["type"] == "ClusterIP"
    assert [selects(service["selector"], pod) for pod in (scheduler, *others)] == [True, False, False]
    ports = {port["name"]: port["containerPort"] for port in pod_template(scheduler)["spec"]["containers"][0]["ports"]}
    assert [(port["port"], ports[port["targetPort"]]) for port in service["ports"]] == [(8786, 8786)]

    own, outside = policy["ingress"]
    assert own == {"from": [{"podSelector": policy["podSelector"]}]}
    assert outside == {"from": clients, "ports": [{"port": 8786, "protocol": "TCP"}]}
    assert policy["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == release.name
    assert all(selects(policy["podSelector"]["matchLabels"], pod) for pod in (scheduler, *others))


@pytest.mark.parametrize("name", ["123", "true", "a.b", "x" * 53])
def test_any_release_name_will_do(plane, name):
    release = plane.release(name)
    admitted = admit(release, release.helm("template", LEAST | {"submit": {"runId": "r" * 32, "job": "a"}}).stdout)
    assert admitted.returncode == 0, admitted.stderr


def test_text_stays_text(release, tmp_path):
    store, lines = f"s3://bucket/{AWKWARD}", f"{AWKWARD}\n---\nkind: Pod\n  # end\n"
    env = {"NOTE": lines, "NO": "no", "EMPTY": "", "OMP_NUM_THREADS": "010"}
    release.helm("install", LEAST | {"store": store, "env": env, "serviceAccount": {"annotations": {"note": lines}}})
    job = release.submit_job(tmp_path, lines)
    objects = release.objects()
    assert objects["ServiceAccount/gddist-storage"]["metadata"]["annotations"]["note"] == lines
    assert pod_template(job)["metadata"]["annotations"]["gddist/job"] == lines
    key, text = expand(pod_template(job)["spec"]["containers"][0]["args"][-1], {"HOME": "/"}).split("=", 1)
    assert (key, YAML(typ="safe").load(text)) == ("output", store)
    for workload in (job, objects["Deployment/gddist-worker"]):
        given = variables(workload)
        for name, text in (env | {"GDDIST_STORE": store}).items():
            assert expand(given[name] or "", {"HOME": "/"}) == text

    (from_laptop,) = (block for block in release.commands() if "gddist submit" in block)
    printed = release.shell(f"gddist() {{ printenv GDDIST_STORE; }}\n{from_laptop}", {"HOME": str(tmp_path)})
    assert printed.stdout == f"{store}\n"


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"workers": {"replicas": 3}}, "workers"),
        ({"worker": {"replica": 3}}, "replica"),
        ({"worker": {"resources": {"limit": {"memory": "8Gi"}}}}, "limit"),
        ({"worker": {"resources": {"limits": {"memory": None}}}}, "memory"),
        ({"worker": {"resources": {"limits": {"memory": "512m"}}}}, "memory"),
        ({"worker": {"resources": {"requests": {"cpu": None}}}}, "cpu"),
        ({"tls": {"enabled": "no"}}, "enabled"),
        ({"tls": {"enabled": None}}, "enabled"),
        ({"tls": {"existingSecret": "a; id"}}, "existingSecret"),
        ({"networkPolicy": {"clients": [{"podSelector": {"app": "pipeline"}}]}}, "app"),
        ({"s3": {"endpoint": "http://user:password@127.0.0.1"}}, "endpoint"),
        ({"submit": {"runId": "../up", "job": "a"}}, "runId"),
        ({"submit": {"runId": "first"}}, "submit.job"),
        (SCRATCH | {"volume": CLAIM}, "volume.changeOwnership"),
        ({"image": ""}, "Set image"),
        ({"store": ""}, "run store"),
        ({"store": "file:///data/runs"}, "run store"),
        ({"store": "/data/../tmp/runs", "volume": {"existingClaim": "shared"}}, "run store"),
    ],
)
def test_mistakes_are_refused(plane, values, complaint):
    refused = plane.helm("template", "gddist", CHART, "--values=-", input=json.dumps(LEAST | values), check=False)
    assert refused.returncode
    assert complaint in refused.stderr

"""The Dockerfile, the compose files and the manifests, through real validators."""

import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from closeup.watch import site
from closeup_cli.main import parse
from closeup_runtime.serving import metrics
from closeup_runtime.settings import Limits
from closeup_runtime.supervisor.target import Target
from support import tools
from support.image import DOCKERFILE, ROOT, instructions

MANIFESTS = [
    document
    for path in sorted(ROOT.glob("kubernetes/*.yaml"))
    for document in yaml.safe_load_all(path.read_text())
]
KUBERNETES = "1.34"


def manifest(kind):
    return next(each for each in MANIFESTS if each["kind"] == kind)


def test_the_dockerfile(tmp_path):
    subprocess.run([Path(sys.prefix, "bin/hadolint"), ROOT / "docker/Dockerfile"], check=True)
    kept = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    copies = instructions("COPY", stages=("builder", "web", "watch", "server", "bundle"))
    assert len(copies) == DOCKERFILE.count("\nCOPY ")
    for owner, *sources, _target in copies:
        assert owner == "--chown=1000:1000"
        for source in set(sources) - {"."}:
            assert source.startswith(tuple(kept))
            assert source == "build/repository" or (ROOT / source).exists()

    ((_script, _python, _, module, *command),) = instructions("ENTRYPOINT")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.pbtxt").touch()
    target = Target.of([*command, f"--model-repository={tmp_path}"])
    assert (module, target.metrics.port) == ("closeup_runtime.supervisor", 8002)
    assert any("restricted" in each for each in target.command)


def services(*files, **variables):
    flags = [f"--file={ROOT}/docker/{name}.yaml" for name in files]
    command = [tools.find("docker-compose"), *flags, "config"]
    return yaml.safe_load(subprocess.check_output(command, env=variables))["services"].values()


@pytest.mark.parametrize("files", [["compose"], ["compose", "compose.gpu"]], ids=["cpu", "gpu"])
def test_the_compose_files(files):
    build, server = services(*files)

    assert {each["host_ip"] for each in server["ports"]} == {"127.0.0.1"}
    assert int(server["shm_size"]) >= 2 << 30
    assert Path(build["volumes"][0]["source"], "closeup.toml").is_file()
    assert ("--device=gpu" in build["command"]) == ("deploy" in server) == (len(files) == 2)
    assert all(Path(x["source"]).exists() for x in build["volumes"] if x["type"] == "bind")
    given = {name for name, value in build["environment"].items() if value is not None}
    assert given == {"CLOSEUP_MODELS"}
    assert "SSL_CERT_FILE" not in build["environment"]


def test_the_page_is_an_option_of_compose():
    *_, web = services("compose", COMPOSE_PROFILES="web")
    (entry_point,) = instructions("ENTRYPOINT", [web["build"]["target"]])
    args = parse([*entry_point[1:], *web["command"]])
    assert (args.verb, args.url) == ("web", "grpc://closeup:8001")
    assert [(x["host_ip"], x["target"]) for x in web["ports"]] == [("127.0.0.1", args.port)]


def test_watching_is_an_option_of_compose(tmp_path):
    (tmp_path / ".env").write_text("GATE_PASSWORD=s3cret\n")
    *others, watch = services("compose", COMPOSE_PROFILES="watch", CLOSEUP_SITE=str(tmp_path))
    (entry_point,) = instructions("ENTRYPOINT", [watch["build"]["target"]])
    args = parse([*entry_point[1:], *watch["command"]])
    assert {x["target"] for x in watch["volumes"]} == {
        str(args.site.parent),
        str(args.outbox.parent),
    }
    assert [(x["host_ip"], x["target"]) for x in watch["ports"]] == [("127.0.0.1", args.port)]
    assert ("s3cret" in str(watch), "s3cret" in str(others)) == (True, False)


def test_each_pod_that_watches_has_a_valid_site(tmp_path, monkeypatch):
    pods, sites = manifest("StatefulSet"), manifest("ConfigMap")["data"]
    (container,) = pods["spec"]["template"]["spec"]["containers"]
    (entry_point,) = instructions("ENTRYPOINT", ["watch"])
    args = parse([*entry_point[1:], *container["args"]])
    for number in range(pods["spec"]["replicas"]):
        name = args.site.name.replace("$(POD)", f"{pods['metadata']['name']}-{number}")
        for variable in re.findall(r"\$\{(\w+)", sites[name]):
            monkeypatch.setenv(variable, "s3cret")
        (tmp_path / name).write_text(sites[name])
        assert site.load(tmp_path / name)[0].cameras


def test_the_token_and_the_ca_bundle_reach_the_build_alone():
    build, server = services("compose", HF_TOKEN="a-token", REQUESTS_CA_BUNDLE="/pki/ours.pem")
    given, mounts = build["environment"], {x["target"]: x["source"] for x in build["volumes"]}
    assert given["HF_TOKEN"] == "a-token"
    assert mounts[given["REQUESTS_CA_BUNDLE"]] == mounts[given["SSL_CERT_FILE"]] == "/pki/ours.pem"
    assert "a-token" not in str(server)


def test_the_manifests_fit_kubernetes_s_schema():
    # KServe's own schema comes with a cluster, but its predictor is a pod's spec and a few keys.
    predictor = manifest("InferenceService")["spec"]["predictor"]
    kserve_s = (
        "annotations",
        "minReplicas",
        "maxReplicas",
        "scaleMetric",
        "scaleTarget",
        "timeout",
    )
    spec = {key: value for key, value in predictor.items() if key not in kserve_s}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    built_in = [x for x in MANIFESTS if x["kind"] not in ("InferenceService", "Kustomization")]
    assert len(built_in) == 7
    for each in (*built_in, pod):
        kubernetes_validate.validate(each, KUBERNETES, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate({**pod, "spec": predictor}, KUBERNETES, strict=True)


def test_the_manifests_agree_with_the_server():
    template = manifest("Deployment")["spec"]["template"]
    (container,) = template["spec"]["containers"]
    (scaled_on,) = manifest("HorizontalPodAutoscaler")["spec"]["metrics"]
    balancers = [each["spec"] for each in MANIFESTS if each["kind"] == "Service"]

    assert scaled_on["pods"]["metric"]["name"] == metrics.IN_FLIGHT.name
    assert [container["readinessProbe"]["exec"]["command"]] == instructions("HEALTHCHECK")
    assert template["spec"]["terminationGracePeriodSeconds"] > Limits.request_seconds + 35
    for each in balancers:
        assert each["selector"] == template["metadata"]["labels"]
        assert each["ports"][0]["targetPort"] in {x["name"] for x in container["ports"]}


def test_kserve_speaks_v2_and_waits_as_long_as_a_deployment():
    predictor = manifest("InferenceService")["spec"]["predictor"]
    assert {"name": "PROTOCOL", "value": "v2"} in predictor["containers"][0]["env"]
    seconds = manifest("Deployment")["spec"]["progressDeadlineSeconds"]
    assert predictor["annotations"]["serving.knative.dev/progress-deadline"] == f"{seconds}s"

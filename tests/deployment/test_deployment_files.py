"""The Dockerfile, the compose files and the manifests, through real validators."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from closeup_runtime.serving import metrics
from closeup_runtime.settings import Limits
from closeup_runtime.supervisor.target import Target
from support import tools

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
MANIFESTS = [
    document
    for path in sorted(ROOT.glob("kubernetes/*.yaml"))
    for document in yaml.safe_load_all(path.read_text())
]
KUBERNETES = "1.34"


def manifest(kind):
    return next(each for each in MANIFESTS if each["kind"] == kind)


def instruction(name):
    """The last one's list of arguments."""
    return json.loads(re.findall(rf"(?m)^{name} (\[.*\])", DOCKERFILE.replace("\\\n", ""))[-1])


def test_the_dockerfile(tmp_path):
    subprocess.run([Path(sys.prefix, "bin/hadolint"), ROOT / "docker/Dockerfile"], check=True)
    sources = {x for line in re.findall(r"(?m)^COPY (.*) \S+$", DOCKERFILE) for x in line.split()}
    kept = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    for source in sources - {"."}:
        assert source.startswith(tuple(kept))
        assert source == "build/repository" or (ROOT / source).exists()

    _script, _python, _, module, *command = instruction("ENTRYPOINT")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.pbtxt").touch()
    target = Target.of([*command, f"--model-repository={tmp_path}"])
    assert (module, target.metrics.port) == ("closeup_runtime.supervisor", 8002)
    assert any("restricted" in each for each in target.command)


@pytest.mark.parametrize("files", [["compose"], ["compose", "compose.gpu"]], ids=["cpu", "gpu"])
def test_the_compose_files(files):
    flags = [f"--file={ROOT}/docker/{name}.yaml" for name in files]
    printed = subprocess.check_output([tools.find("docker-compose"), *flags, "config"], env={})
    build, server = yaml.safe_load(printed)["services"].values()

    assert {each["host_ip"] for each in server["ports"]} == {"127.0.0.1"}
    assert int(server["shm_size"]) >= 2 << 30
    assert Path(build["volumes"][0]["source"], "closeup.toml").is_file()
    assert ("--device=gpu" in build["command"]) == ("deploy" in server) == (len(files) == 2)


def test_the_manifests_fit_kubernetes_s_schema():
    # KServe's own schema comes with a cluster, but its predictor is a pod's spec and a few keys.
    predictor = manifest("InferenceService")["spec"]["predictor"]
    kserve_s = ("minReplicas", "maxReplicas", "scaleMetric", "scaleTarget", "timeout")
    spec = {key: value for key, value in predictor.items() if key not in kserve_s}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    built_in = [x for x in MANIFESTS if x["kind"] not in ("InferenceService", "Kustomization")]
    assert len(built_in) == 5
    for each in (*built_in, pod):
        kubernetes_validate.validate(each, KUBERNETES, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate({**pod, "spec": predictor}, KUBERNETES, strict=True)


def test_the_manifests_agree_with_the_server():
    template = manifest("Deployment")["spec"]["template"]
    (container,) = template["spec"]["containers"]
    (scaled_on,) = manifest("HorizontalPodAutoscaler")["spec"]["metrics"]
    services = [each["spec"] for each in MANIFESTS if each["kind"] == "Service"]

    assert scaled_on["pods"]["metric"]["name"] == metrics.IN_FLIGHT.name
    assert json.dumps(container["readinessProbe"]["exec"]["command"]) in DOCKERFILE
    assert template["spec"]["terminationGracePeriodSeconds"] > Limits.request_seconds + 35
    for each in services:
        assert each["selector"] == template["metadata"]["labels"]
        assert each["ports"][0]["targetPort"] in {x["name"] for x in container["ports"]}

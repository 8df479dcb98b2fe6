"""cluster.yaml, deploy/ and the docs' job lines, checked offline. Nothing is launched."""

import re
import shlex
import tomllib
from pathlib import Path

import botocore.session
import pytest
from botocore.validate import ParamValidator
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema
from ruamel.yaml import YAML

from raywe.config.serve import ServeJob
from raywe.distributed.serve_app import build
from raywe.errors import InputError
from raywe.pipelines.run import load_job

ROOT = Path(__file__).parents[2]
load = YAML(typ="safe").load


@pytest.fixture
def cluster():
    """With Ray's defaults filled in, as `ray up` would see it."""
    return prepare_config(load(ROOT / "cluster.yaml"))


def test_cluster_fits_rays_schema(cluster):
    validate_config(cluster)
    # The schema lets any provider key through. These are the ones that Ray's AWS code reads.
    assert set(cluster["provider"]) <= {
        "type",
        "region",
        "availability_zone",
        "cache_stopped_nodes",
    }


def test_node_configs_are_valid_ec2_requests(cluster):
    request = botocore.session.Session().get_service_model("ec2").shape_for("RunInstancesRequest")
    for node_type in cluster["available_node_types"].values():
        config = node_type["node_config"]
        report = ParamValidator().validate(config | {"MinCount": 1, "MaxCount": 1}, request)
        assert not report.has_errors(), report.generate_report()
        assert config["InstanceType"] in request.members["InstanceType"].enum


def test_cluster_is_closed_and_scales_from_zero(cluster):
    assert cluster["auth_mode"] == "token"
    assert "0.0.0.0" not in str(cluster) and "ray-wheels/latest" not in str(cluster)
    workers = [one for name, one in cluster["available_node_types"].items() if name != "head"]
    assert {"GPU" in worker["resources"] for worker in workers} == {True, False}
    for worker in workers:
        assert worker["min_workers"] == 0
        assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_images_pin_the_ray_that_raywe_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (version,) = [
        name.split("==")[1] for name in project["dependencies"] if name.startswith("ray[")
    ]
    for name in (
        "cluster.yaml",
        "deploy/Dockerfile",
        "deploy/rayjob.yaml",
        "deploy/rayservice.yaml",
    ):
        lines = (ROOT / name).read_text().splitlines()
        pins = [line for line in lines if "rayproject/" in line or "rayVersion" in line]
        assert pins and all(version in line for line in pins), name


def test_serve_configs_fit_serves_schema_and_ours():
    embedded = load(ROOT / "deploy/rayservice.yaml")["spec"]["serveConfigV2"]
    for config in (load(ROOT / "deploy/serve.yaml"), load(embedded)):
        (application,) = ServeDeploySchema.model_validate(config).applications
        assert application.import_path == f"{build.__module__}:{build.__name__}"
        ServeJob.parse(application.args)


def test_a_serve_config_needs_a_key_or_an_opt_out(monkeypatch):
    monkeypatch.delenv("RAYWE_API_KEY", raising=False)
    with pytest.raises(InputError, match="RAYWE_API_KEY"):
        build({"models": ["model"]})
    with pytest.raises(InputError, match="http_options"):
        build({"models": ["model"], "host": "127.0.0.1"})


def test_every_job_file_has_a_submit_line_that_needs_no_local_file():
    page = (ROOT / "docs/clusters.md").read_text().replace("\\\n", "")
    submitted = set()
    for line in re.findall(r"(?m)^ray job submit .* raywe run (.*)", page):
        name, *words = shlex.split(re.sub(r"\$(DATA|RUNS|PWD)", "s3://my-bucket", line))
        options = list(zip(words[::2], words[1::2], strict=True))
        flags = {flag.removeprefix("--"): value for flag, value in options if flag != "--set"}
        changes = [value for flag, value in options if flag == "--set"]
        _, job = load_job(ROOT / "jobs" / name, changes, **flags)
        assert not re.search(r'"(data/|runs/|wiki)', job.model_dump_json()), name
        submitted.add(name)
    assert submitted == {path.name for path in (ROOT / "jobs").glob("*.yaml")}

import gc
import os
import platform
import uuid

import pytest
from dagster._core.storage.defs_state.base import set_defs_state_storage
from hypothesis import HealthCheck, settings

from lakehouse_assets import Lake
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.exports.consumers import tool

for name in [name for name in os.environ if name.startswith(("AWS_", "LAKEHOUSE_URI", "DAGSTER_HOME"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy-key-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Until a test starts its own server, a stray request goes nowhere but loopback.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "LAKEHOUSE_USER": "tester",
}

# Dagster and the other libraries make millions of objects that never become garbage.
gc.set_threshold(200_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_LONG = [
    "test_daemon",
    "test_sensors",
    "test_damage",
    "test_purge",
    "test_crashes",
    "test_earlier_lakes",
    "test_cluster",
]
_LONG += ["test_docs", "test_concurrency", "test_model"]


def pytest_collection_modifyitems(items):
    """The long files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: [*_LONG, item.path.stem].index(item.path.stem))


@pytest.fixture(scope="session")
def moto():
    with servers.moto() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program = tool("minio", None if platform.machine() == "x86_64" else "qemu-x86_64-static") / "bin/minio"
    with servers.minio(program, tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


def in_new_bucket(request, server):
    request.getfixturevalue("monkeypatch").setenv("AWS_ENDPOINT_URL", request.getfixturevalue(server))
    bucket = f"bucket-{uuid.uuid4().hex}"
    servers.aws_client("s3").create_bucket(Bucket=bucket)
    return f"s3://{bucket}/lake"


@pytest.fixture
def moto_uri(request):
    """For what MinIO lacks or would refuse: SQS, regions, and other keys than its own."""
    return in_new_bucket(request, "moto")


@pytest.fixture(params=["moto", "minio"])
def s3_uri(request):
    return in_new_bucket(request, request.param)


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.fixture(params=["disk", "minio"])
def any_lake(request, tmp_path):
    return Lake(tmp_path / "lake" if request.param == "disk" else in_new_bucket(request, request.param))


@pytest.fixture
def dataset(lake):
    return lake.dataset("test")


@pytest.fixture
def any_dataset(any_lake):
    return any_lake.dataset("test")


@pytest.fixture(autouse=True)
def deletion_vectors_for_small_files(monkeypatch):
    """So that every feature meets them, as it does in a large dataset."""
    monkeypatch.setattr("lakehouse_assets.statements.amendments._TINY_PART_ROWS", 2)


@pytest.fixture
def tiny_ranges(monkeypatch):
    """A few statements to a range, so that small inputs take the paths of large ones."""
    monkeypatch.setattr("lakehouse_assets.statements.ranges.RANGE_BYTES", 1024)


@pytest.fixture
def site():
    with servers.site() as started:
        yield started


@pytest.fixture(autouse=True)
def no_instance_of_another_test():
    """Dagster remembers an instance that was entered twice, even when that is gone."""
    with set_defs_state_storage(None):
        yield

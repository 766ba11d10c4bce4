import itertools
import json
import os
import ssl
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from lakehouse_assets import InvalidInput, Lake, StorageError, clock
from lakehouse_assets.lake.storage import notifications
from lakehouse_assets.lake.storage.s3 import S3Storage
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests import servers
from lakehouse_assets_tests.support import entity, exported, publish


@pytest.fixture
def through_proxy(monkeypatch):
    """Puts a proxy before the test's server, and gives its list of requests."""

    def start(*arguments, **options):
        endpoint, requests = stack.enter_context(servers.proxy(os.environ["AWS_ENDPOINT_URL"], *arguments, **options))
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        return requests

    with ExitStack() as stack:
        yield start


def builds(uri):
    dataset = Lake(uri).dataset("test")
    dataset.import_entities([entity("a")])
    publish(dataset)
    return list(exported(dataset)) == ["a"]


def test_s3_listings_are_paged(s3_uri, monkeypatch):
    storage = Lake(s3_uri).folder.storage
    for number in range(5):
        storage.write(f"many/{number}/x", b"")
    pages = S3Storage._pages
    monkeypatch.setattr(S3Storage, "_pages", lambda self, folder, **more: pages(self, folder, MaxKeys=2, **more))
    assert len(list(storage.keys("many"))) == len(storage.folders("many")) == 5


def test_s3_files_carry_their_type_and_name_and_large_ones_go_in_parts(s3_uri, tmp_path):
    dataset = Lake(s3_uri).dataset("test")
    (path := tmp_path / 'Bericht "ü"\r\nX: y.pdf').write_bytes(bytes(65 << 20))
    dataset.add(path)
    publish(dataset)
    bucket = s3_uri.split("/")[2]
    key = next(key for key in dataset.folder.storage.keys("archive") if key.endswith("blob"))
    blob, export = (
        servers.aws_client("s3").head_object(Bucket=bucket, Key=f"lake/test/{key}")
        for key in (key, "entities.ftm.json")
    )
    assert (blob["ContentType"], export["ContentType"]) == ("application/pdf", "application/json+ftm")
    assert blob["ContentDisposition"] == "attachment; filename*=UTF-8''Bericht%20%22%C3%BC%22%0D%0AX%3A%20y.pdf"
    assert blob["ETag"].endswith('-3"')


def test_a_store_that_ignores_conditional_writes_is_refused(s3_uri, monkeypatch):
    call = S3Storage._call
    careless = lambda self, method, key, IfMatch=None, IfNoneMatch=None, **more: call(self, method, key, **more)  # noqa: E731
    monkeypatch.setattr(S3Storage, "_call", careless)
    with pytest.raises(StorageError, match="ignores conditional writes"):
        Lake(s3_uri).dataset("test").import_entities([entity("a")])


def test_s3_errors_that_pass_are_retried(s3_uri, through_proxy):
    numbers = itertools.count(1)
    requests = through_proxy(lambda request: next(numbers) % 24 == 0 and servers.s3_error(503, "SlowDown"))
    dataset = Lake(s3_uri).dataset("test")
    dataset.import_entities([entity("a")])
    assert dataset.get("a").id == "a"
    assert len(requests) > 48


def test_a_missing_bucket_and_credentials_in_the_uri_are_refused(s3_uri):
    with pytest.raises(StorageError, match="bucket"):
        Lake("s3://no-such-bucket/lake")
    with pytest.raises(InvalidInput) as error:
        Lake("s3://key:secret@bucket/lake")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("kept_in", ["a file", "a process"])
def test_keys_that_rotate_during_a_write_are_fresh_at_its_commit(
    moto_uri, through_proxy, monkeypatch, tmp_path, kept_in
):
    valid = []

    def rotate():
        valid[:] = [key := f"dummy-{time.monotonic_ns()}"]
        # botocore asks again for keys that end within minutes, as it does for a role's or those of SSO.
        keys = {"AccessKeyId": key, "SecretAccessKey": "dummy", "Version": 1}
        ends = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        (tmp_path / "keys").write_text(json.dumps(keys | {"Expiration": ends}))
        if kept_in == "a file":
            (tmp_path / "credentials").write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=dummy")

    (tmp_path / "credentials").write_text(f"[default]\ncredential_process=cat {tmp_path / 'keys'}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    rotate()
    expired = servers.s3_error(400, "ExpiredToken")
    through_proxy(lambda request: valid[0] not in request.headers["Authorization"] and expired)
    commit = Translog.commit
    monkeypatch.setattr(Translog, "commit", lambda *arguments: rotate() or commit(*arguments))
    Lake(moto_uri).dataset("test").import_entities([entity("a", name="Earlier")], "other")
    assert builds(moto_uri)


def test_a_bucket_in_another_region_is_found_without_a_setting(moto_uri, through_proxy, monkeypatch):
    place = {"LocationConstraint": "eu-central-1"}
    servers.aws_client("s3").create_bucket(Bucket="elsewhere", CreateBucketConfiguration=place)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    moved = servers.s3_error(301, "PermanentRedirect", [("x-amz-bucket-region", "eu-central-1")])
    through_proxy(lambda request: "/eu-central-1/" not in request.headers["Authorization"] and moved)
    assert builds("s3://elsewhere/lake")


def test_every_client_trusts_the_ca_bundle(moto_uri, through_proxy, monkeypatch, tmp_path):
    url = servers.aws_client("sqs").create_queue(QueueName="secure")["QueueUrl"]
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    through_proxy(tls=tls)
    # The proxy takes no chunked bodies.
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert builds(moto_uri)
    with notifications.changed_keys(Lake(moto_uri).folder.storage, url) as keys:
        assert keys == set()


def test_an_error_of_the_translog_has_no_colour_codes(moto_uri, through_proxy):
    assert builds(moto_uri)
    denied = servers.s3_error(403, "AccessDenied")
    through_proxy(lambda request: "botocore" not in request.headers["User-Agent"].lower() and denied)
    with pytest.raises(StorageError, match=r"The translog at s3://.* can't be used") as error:
        Lake(moto_uri).dataset("test").get("a")
    assert "\x1b" not in str(error.value)


def test_messages_are_read_by_aws_region_alone_and_outlast_a_failed_tick(moto_uri, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    sqs, storage = servers.aws_client("sqs"), Lake(moto_uri).folder.storage
    url = sqs.create_queue(QueueName="regional")["QueueUrl"]
    event = {"s3": {"bucket": {"name": moto_uri.split("/")[2]}, "object": {"key": "lake/test/config.yml"}}}
    sqs.send_message(QueueUrl=url, MessageBody=json.dumps({"Records": [event]}))
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setattr(notifications, "_HIDDEN_SECONDS", 0)
    monkeypatch.setattr(notifications, "_MOST_REQUESTS", 1)
    with pytest.raises(TimeoutError), notifications.changed_keys(storage, url):
        raise TimeoutError
    for expected in ({"test/config.yml"}, set()):
        with notifications.changed_keys(storage, url) as keys:
            assert keys == expected


def test_a_client_whose_clock_is_ahead_leaves_a_live_lease_alone(s3_uri, monkeypatch):
    folder, now, seconds = Lake(s3_uri).folder, clock.now, time.time
    with folder.lock() as owner:
        monkeypatch.setattr(time, "time", lambda: seconds() + 120)
        monkeypatch.setattr(clock, "now", lambda: now() + timedelta(seconds=120))
        assert not folder.lock().try_acquire()
        owner.confirm()


def test_a_409_on_a_renewal_is_retried(s3_uri, through_proxy):
    waiting = []
    through_proxy(lambda request: request.command == "PUT" and waiting and waiting.pop())
    folder = Lake(s3_uri).folder
    with folder.lock() as lease:
        waiting.append(servers.s3_error(409, "ConditionalRequestConflict"))
        lease.confirm()
    assert (waiting, folder.storage.read(".LOCK")) == ([], None)


def test_a_late_release_leaves_the_lease_of_a_successor(moto_uri, through_proxy):
    """MinIO ignores the condition of a delete. There the successor finds its lease gone, and commits nothing."""
    client, bucket, is_releasing = servers.aws_client("s3"), moto_uri.split("/")[2], []

    def take_over(request):
        if is_releasing and request.command in ("PUT", "DELETE"):
            is_releasing.clear()
            client.put_object(Bucket=bucket, Key="lake/.LOCK", Body=b"successor")

    through_proxy(take_over)
    folder = Lake(moto_uri).folder
    with folder.lock():
        is_releasing.append(True)
    assert folder.storage.read(".LOCK") == b"successor"

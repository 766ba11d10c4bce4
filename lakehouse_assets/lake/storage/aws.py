"""The AWS settings and keys, resolved once by botocore for every client: s3fs, deltalake and SQS."""

import os
import re
from functools import cached_property, lru_cache
from typing import Any

import botocore.session
import s3fs

_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN")
_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}


def redact(message: str) -> str:
    """A client's message without keys, logins and colour codes."""
    for secret in filter(None, map(os.environ.get, _SECRETS)):
        message = message.replace(secret, "***")
    return re.sub(r"(?<=://)[^/@\s]+@", "***@", re.sub(r"\x1b\[[0-9;]*m", "", message))


class Settings:
    def __init__(self) -> None:
        self._session = botocore.session.get_session()
        # botocore alone ignores AWS_REGION, which every other AWS client reads first.
        self.region: str = os.environ.get("AWS_REGION") or self._session.get_config_variable("region") or "us-east-1"
        self.ca_bundle: str | None = self._session.get_config_variable("ca_bundle")
        self.bucket_regions: dict[str, str] = {}

    def _endpoint(self, service: str) -> str | None:
        given = os.environ.get(f"AWS_ENDPOINT_URL_{service.upper()}") or os.environ.get("AWS_ENDPOINT_URL")
        return given or self._session.get_scoped_config().get("endpoint_url")

    @cached_property
    def filesystem(self) -> Any:
        return s3fs.S3FileSystem(
            endpoint_url=self._endpoint("s3"),
            client_kwargs={"region_name": self.region, "verify": self.ca_bundle},
            config_kwargs={"max_pool_connections": 32},
            use_listings_cache=False,
            skip_instance_cache=True,
        )

    def sqs(self, queue_url: str) -> Any:
        named = re.match(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.com", queue_url)
        region = named[1] if named else self.region
        return self._session.create_client("sqs", region, endpoint_url=self._endpoint("sqs"), verify=self.ca_bundle)

    def delta_options(self, region: str) -> dict[str, str]:
        """The keys in these may expire, so ask again for each use."""
        options = {"AWS_REGION": region, "conditional_put": "etag"}
        if endpoint := self._endpoint("s3"):
            options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower()}
        if self.ca_bundle:
            options["certificate_path"] = self.ca_bundle
        if credentials := self._session.get_credentials():
            keys = credentials.get_frozen_credentials()
            values = (keys.secret_key, keys.access_key, keys.token)
            options |= {name: value for name, value in zip(_SECRETS, values, strict=True) if value}
        return options


@lru_cache(maxsize=4)
def _settings(*_sources: object) -> Settings:
    return Settings()


def settings() -> Settings:
    """botocore renews the keys of roles and SSO. Those in variables or files are read anew when they change."""
    paths = (os.path.expanduser(os.environ.get(name, default)) for name, default in _FILES.items())
    variables = sorted((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    return _settings(*variables, *(os.path.exists(path) and os.stat(path).st_mtime_ns for path in paths))

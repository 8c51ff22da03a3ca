"""Working out where requests go."""

import ipaddress
import re
import urllib.request
from typing import NamedTuple

import httpx

from playbook_runtime.errors import ModelError

_VERSION = re.compile(r"/v\d\w*(?:/|$)")
_DEPLOYMENT = "/openai/deployments/"
_AZURE_HOST = re.compile(r".+\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)")
_HOST = re.compile(r"[\w.:-]+")


class Endpoint(NamedTuple):
    """The URL to post to. `official` says that it is on the provider's own host."""

    url: httpx.URL
    official: bool
    proxy: str | None

    @property
    def is_azure(self) -> bool:
        """Whether it is a deployment in Azure's older form, with its own header for the key."""
        return _DEPLOYMENT in self.url.path

    @property
    def is_at_azure(self) -> bool:
        """Whether Azure itself answers, which a path that anyone can serve does not show."""
        return self.url.scheme == "https" and _AZURE_HOST.fullmatch(self.url.host) is not None

    def __repr__(self) -> str:
        # A gateway may take its token in the path or query, and a proxy in its URL.
        return f"{self.url.scheme}://{self.url.netloc.decode()}"


def find_endpoint(base_url: str | None, official_host: str, route: str) -> Endpoint:
    """Add `route` to a base URL, after `/v1` unless the URL is complete or names a version."""
    url = _parse(f"https://{official_host}" if base_url is None else base_url.strip())
    path, mark, query = url.raw_path.partition(b"?")
    prefix = (given := path.decode().rstrip("/")).removesuffix(route)
    if prefix == given and not (_VERSION.search(prefix) or _DEPLOYMENT in prefix):
        prefix += "/v1"
    url = url.copy_with(raw_path=(prefix + route).encode() + mark + query, fragment=None)
    official = f".{url.host}".endswith(f".{official_host}")  # regional hosts too
    if _is_loopback(url.host):
        return Endpoint(url, official, None)
    if official and url.scheme != "https":
        raise ModelError(f"the base URL for {official_host} must start with `https://`")
    return Endpoint(url, official, _proxy_for(url))


def _parse(text: str) -> httpx.URL:
    # No message quotes the URL: a malformed one may hold a password anywhere.
    try:
        url = httpx.URL(text)
        valid = url.scheme in ("http", "https") and bool(url.host)
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not (valid and _HOST.fullmatch(url.raw_host.decode())):
        raise ModelError("the base URL should look like `http://localhost:8000/v1`")
    if url.port is not None and not 0 < url.port < 65536:
        raise ModelError("the base URL's port should be from 1 to 65535")
    if url.userinfo:
        raise ModelError("the base URL holds a user or password; put the key in the environment")
    return url


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified  # servers announce 0.0.0.0


def _proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"

"""Keep the credentials in `storage_options` from any host but the one that they were given for."""

from collections.abc import Mapping
from typing import Any

from pixfeed.storage.urls import WEB_SCHEMES, resolve

# Any other header may be a key, since each service has its own name for that.
_PUBLIC_HEADERS = ("host", "range", "user-agent", "accept", "accept-encoding", "accept-language")
_PRIVATE_OPTIONS = ("auth", "cookies", "cookie_jar", "params", "middlewares", "get_client")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
# Their URLs name a bucket where others name a host, so all of them lead to one service.
_BUCKET_SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "oss", "hf", "memory")


def is_public_header(name: str) -> bool:
    return name.lower() in _PUBLIC_HEADERS


def service_of(url: str) -> str:
    """Who gets the requests for a URL, such as "https://example.org" or "s3://"."""
    scheme, _, rest = resolve(url).url.partition("://")
    host = "" if scheme in _BUCKET_SCHEMES else rest.partition("/")[0].lower()
    return f"{scheme}://{host.removesuffix(_DEFAULT_PORTS.get(scheme, ''))}"


def options_for(url: str, options: Mapping[str, Any], given_for: str) -> Mapping[str, Any]:
    """Those of one service's options that may be used for a URL. Another web server gets only such as a proxy."""
    service = service_of(url)
    if service == given_for:
        return options
    are_on_web = all(one.partition("://")[0] in WEB_SCHEMES for one in (service, given_for))
    return _without_credentials(options) if are_on_web else {}


def _without_credentials(options: Mapping[str, Any]) -> dict[str, Any]:
    public = {name: value for name, value in options.items() if name not in _PRIVATE_OPTIONS}
    if "headers" in public:
        public["headers"] = {name: value for name, value in dict(public["headers"]).items() if is_public_header(name)}
    if "client_kwargs" in public:
        public["client_kwargs"] = _without_credentials(public["client_kwargs"])
    return public

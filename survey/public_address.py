"""Verifying that the public URL reaches this site, and the QR code of a link to it."""

import secrets
from http.client import HTTPException
from io import BytesIO
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound
from django.urls import reverse
from django.views.decorators.cache import never_cache

from recommender.errors import InputError
from recommender.locks import acquire_site_lock

PROBE_TIMEOUT_SECONDS = 5
SUCCESS_CACHE_SECONDS = 60


class PublicAddressError(InputError):
    """PUBLIC_URL is not set, or leads to something other than this site."""


class PublicAddressUnreachableError(PublicAddressError):
    """There was no response. Some networks only fail to route a host's requests back to itself."""


def check_public_address() -> None:
    """Request PUBLIC_URL, and raise PublicAddressError unless this very site responds.

    The proof is a lock that this function holds during the request. Only a server on the same
    database can see it, so a restored copy of the site fails the check.
    """
    if not (url := settings.PUBLIC_URL):
        raise PublicAddressError(
            f"Links lead to {settings.SITE_URL}, which only this machine may reach. "
            "Run `serve --domain NAME`, or set CITESTUDY_URL."
        )
    if not settings.CHECK_PUBLIC_URL or cache.get(f"verified:{url}"):
        return
    nonce = secrets.token_hex(16)
    request = Request(url + reverse("probe", args=[nonce]), headers={"User-Agent": "citestudy"})
    try:
        with (
            acquire_site_lock(f"probe-{nonce}"),
            urlopen(request, timeout=PROBE_TIMEOUT_SECONDS) as response,
        ):
            status, body = response.status, response.read(100)
    except HTTPError as error:
        status, body = error.code, b""
        error.close()
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise PublicAddressUnreachableError(
            f"This server cannot reach its public address, {url}: {cause}. "
            "Open that address from another network before you send any link."
        ) from error
    if body != nonce.encode():
        raise PublicAddressError(
            f"{url} does not lead to this site: another server responded, with status {status}. "
            "Check the DNS record, and the proxy or tunnel."
        )
    cache.set(f"verified:{url}", True, SUCCESS_CACHE_SECONDS)


@never_cache
def answer_probe(request: HttpRequest, nonce: str) -> HttpResponse:
    """Echo `nonce` if `check_public_address` is waiting for it on this site."""
    with acquire_site_lock(f"probe-{nonce[:32]}", wait=False) as acquired:
        return HttpResponseNotFound() if acquired else HttpResponse(nonce, "text/plain")


def render_qr_code(link: str, kind: str = "svg") -> bytes:
    """Return the QR code of `link` as an "svg" or "png" image, black on white."""
    import segno

    image = BytesIO()
    segno.make_qr(link, error="m").save(image, kind=kind, scale=16, light="white")
    return image.getvalue()

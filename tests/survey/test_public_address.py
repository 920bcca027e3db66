from io import BytesIO

import pytest
import segno
from django.core.cache import cache
from PIL import Image

from survey.public_address import (
    PublicAddressError,
    PublicAddressUnreachableError,
    check_public_address,
    render_qr_code,
)
from tests.postgres import find_free_port


@pytest.fixture(autouse=True)
def _enable_check(settings, monkeypatch):
    settings.CHECK_PUBLIC_URL = True
    monkeypatch.setenv("no_proxy", "*")
    cache.clear()


def test_an_address_of_this_site_passes(settings, live_server):
    settings.PUBLIC_URL = live_server.url
    check_public_address()
    assert cache.get(f"verified:{live_server.url}")


def test_an_address_of_another_site_fails(db, settings, site):
    site.serve()
    settings.PUBLIC_URL = site.url
    with pytest.raises(PublicAddressError, match="does not lead to this site") as error:
        check_public_address()
    assert not isinstance(error.value, PublicAddressUnreachableError)


def test_an_address_without_a_server_is_unreachable(db, settings):
    settings.PUBLIC_URL = f"http://127.0.0.1:{find_free_port()}"
    with pytest.raises(PublicAddressUnreachableError, match="Connection refused"):
        check_public_address()


def test_a_site_without_a_public_address_is_told_how_to_get_one(settings):
    settings.PUBLIC_URL = ""
    with pytest.raises(PublicAddressError, match="serve --domain NAME"):
        check_public_address()


def test_a_probe_that_nobody_waits_for_is_not_found(db, client):
    assert client.get("/health/" + "a" * 999).status_code == 404


def test_the_qr_code_encodes_the_link_with_a_white_margin():
    link = "https://study.example.org/join/abc/"
    image = Image.open(BytesIO(render_qr_code(link, "png"))).convert("1")
    modules = range(8, image.width, 16)
    is_dark = [[not image.getpixel((x, y)) for x in modules] for y in modules]
    expected = segno.make_qr(link, error="m").matrix_iter(border=4)
    assert is_dark == [[bool(module) for module in row] for row in expected]

import time
from types import SimpleNamespace

import pytest

from studysite import middleware
from tests.factories import make_study
from tests.pages import get_admin_url, get_hidden_fields


@pytest.mark.parametrize(("delay", "is_replayed"), [(1, True), (60, False)])
def test_a_repeated_post_is_replayed_only_within_a_double_click(
    admin_client, monkeypatch, delay, is_replayed
):
    url = get_admin_url(make_study(), "preview")
    token = get_hidden_fields(admin_client.get("/admin/"))["csrfmiddlewaretoken"]
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(middleware, "time", SimpleNamespace(time=lambda: clock.now))
    first = admin_client.post(url, {"csrfmiddlewaretoken": token})
    clock.now += delay
    second = admin_client.post(url, {"csrfmiddlewaretoken": token})
    assert "/s/" in second.url
    assert (second.url == first.url) == is_replayed

"""Helpers that use pages through Django's test client or a real browser."""

import re
from html import unescape

from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from django.urls import reverse

WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
HIDDEN_INPUT = re.compile(r'<input type="hidden" name="(\w+)" value="([^"]*)"')


def get_hidden_fields(response):
    return {name: unescape(value) for name, value in HIDDEN_INPUT.findall(response.text)}


def give_consent(client, url):
    """Open a welcome page and press its button. Returns the page that follows."""
    page = client.get(url, follow=True)
    url = page.redirect_chain[-1][0] if page.redirect_chain else url
    return client.post(url, get_hidden_fields(page), follow=True)


def post_answer(client, subject, position, relevance=2, novelty=1):
    return client.post(f"{subject.path}{position}/", {"relevance": relevance, "novelty": novelty})


def get_answers(subject):
    rated = subject.judgments.exclude(relevance=None)
    return list(rated.values_list("position", "relevance", "novelty"))


def get_heading(response):
    return unescape(re.search(r"<h1[^>]*>(.*?)</h1>", response.text)[1])


def get_admin_url(obj, page):
    return reverse(f"admin:survey_{obj._meta.model_name}_{page}", args=[obj.pk])


def press_button(page, name):
    """Activate a button or link by keyboard, which bypasses the double-tap guard's delay."""
    selector = {"name": name, "exact": True}
    control = page.get_by_role("button", **selector).or_(page.get_by_role("link", **selector))
    with page.expect_navigation():
        control.first.press("Enter")


def rate_by_keyboard(page, keys=lambda: "12"):
    """Rate every remaining article in a browser. `keys()` returns the keys for each one."""
    while page.locator("form.rating").count():
        page.locator(".has-keys").wait_for()
        page.keyboard.type(keys())
        with page.expect_navigation():
            page.keyboard.press("Enter")


def copy_session(client, page, url):
    """Give a real browser the session of Django's test client."""
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": url}])
    return page


def get_accessibility_violations(page, within=None):
    """Return axe's WCAG 2.2 AA violations, and "too wide" for horizontal overflow."""
    result = Axe().run(page, within, {"runOnly": WCAG_22_AA, "resultTypes": ["violations"]})
    violations = [(rule["id"], rule["nodes"][0]["html"]) for rule in result.response["violations"]]
    if page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]:
        violations.append("too wide")
    return violations

"""An HTTP client that uses one site as a participant's browser does."""

import time
from html.parser import HTMLParser
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlencode, urlsplit

from tests.sites import Site

FORM_CONTENT_TYPE = "application/x-www-form-urlencoded"


class Page(HTMLParser):
    """A parsed page. `fields` is its form's data, with the first option of each question."""

    def __init__(self, html: str = "") -> None:
        super().__init__()
        self.html, self.fields = html, dict[str, str]()
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "input" and (attributes := dict(attrs)).get("type") in ("hidden", "radio"):
            self.fields.setdefault(attributes.get("name") or "", attributes.get("value") or "")


class BrowserClient:
    """Keeps its connection, follows redirects and reloads, and parses pages. Skips static files."""

    def __init__(self, site: Site, cookie: str = "") -> None:
        self.connection = HTTPConnection(site.bind, timeout=120)
        self.headers = {"Cookie": cookie} if cookie else {}
        self.path, self.page = "/", Page()

    def request(
        self, path: str, body: bytes | None = None, content_type: str = FORM_CONTENT_TYPE
    ) -> Page:
        """GET a path, or POST to it. Returns the final page, and stores its path."""
        headers = self.headers | ({} if body is None else {"Content-Type": content_type})
        self.connection.request("GET" if body is None else "POST", path, body, headers)
        response = self.connection.getresponse()
        self.path, content = path, response.read()
        for cookie in response.headers.get_all("Set-Cookie", []) if self.headers else []:
            self.headers["Cookie"] += f"; {cookie.partition(';')[0]}"
        if location := response.getheader("Location"):
            return self.request(urlsplit(location)._replace(scheme="", netloc="").geturl())
        if response.status != 200:
            raise HTTPException(f"{path} gave status {response.status}")
        if refresh := response.getheader("Refresh"):
            seconds, _, address = refresh.partition("; url=")
            time.sleep(int(seconds))
            return self.request(address or path)
        is_html = response.headers.get_content_type() != "application/zip"
        self.page = Page(content.decode(errors="replace") if is_html else "")
        return self.page

    def submit_form(self, path: str = "", **fields: str) -> Page:
        """POST the page's form with further `fields`, to `path` or else to the page itself."""
        return self.request(path or self.path, urlencode(self.page.fields | fields).encode())

    def upload_library(self, library: bytes) -> Page:
        head = b'--end\r\nContent-Disposition: form-data; name="library"; filename="a.bib"\r\n\r\n'
        body = head + library + b"\r\n--end--\r\n"
        return self.request(self.path, body, "multipart/form-data; boundary=end")

    @property
    def is_rating(self) -> bool:
        return "relevance" in self.page.fields

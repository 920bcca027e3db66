"""HTTP responses for file downloads."""

import mimetypes
from collections.abc import Iterator

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

# Matplotlib's SVG uses inline styles, which the site's Content-Security-Policy would block.
SVG_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def build_download_response(
    filename: str, content: bytes | str | Iterator[str], content_type: str = ""
) -> HttpResponseBase:
    """Return an attachment. An iterator is streamed; `content_type` defaults from `filename`."""
    content_type = content_type or mimetypes.guess_file_type(filename)[0] or "text/plain"
    if content_type.startswith("text/"):
        content_type += "; charset=utf-8"
    headers = {
        "Content-Type": content_type,
        "Content-Disposition": content_disposition_header(True, filename.replace("/", "-")),
    }
    if content_type == "image/svg+xml":
        headers["Content-Security-Policy"] = SVG_POLICY
    if isinstance(content, Iterator):
        return StreamingHttpResponse(content, headers=headers)
    return HttpResponse(content, headers=headers)

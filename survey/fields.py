from typing import Any

from django import forms


class MultilineTextField(forms.CharField):
    """Normalizes the CRLF that browsers send, so that unedited text does not count as changed."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")

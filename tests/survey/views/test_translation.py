import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

TEMPLATES = Path(__file__).parents[3] / "templates" / "survey"
NAMES = {"Zotero", "Mendeley", "EndNote", "Google", "Scholar", "ORCID"}
TRANSLATED_OR_CODE = re.compile(
    r"{% blocktranslate.*?{% endblocktranslate %}|{%.*?%}|{{.*?}}|{#.*?#}", re.DOTALL
)


@pytest.mark.parametrize("template", sorted(TEMPLATES.rglob("*.*")), ids=lambda path: path.name)
def test_all_wording_is_marked_for_translation(template):
    words = []
    parser = HTMLParser()
    parser.handle_data = lambda text: words.extend(re.findall(r"[A-Za-z]+", text))
    parser.feed(TRANSLATED_OR_CODE.sub("", template.read_text()))
    parser.close()
    assert set(words) <= NAMES

"""A stand-in for Prolific, from its help pages. Nothing here reaches the real one."""

import re
from dataclasses import dataclass
from html import unescape
from itertools import count
from urllib.parse import parse_qs, urlsplit

COMPLETION = "https://app.prolific.com/submissions/complete"


@dataclass
class Submission:
    pid: str
    session: str
    url: str  # The same each time that they reopen the study.
    status: str = "active"


class Prolific:
    """One study there, set up with what our study's page tells the researcher."""

    def __init__(self, study):
        link = urlsplit(study.join_link)
        self.url = f"{link.path}?{link.query}"
        self.codes = {
            study.completion_code: "awaiting review",
            study.screen_out_code: "screened out",
        }
        self.submissions, self.sessions = [], count(1)

    def invite_participant(self, pid):
        session = f"{next(self.sessions):024x}"
        ids = {"PROLIFIC_PID": pid, "STUDY_ID": "5" * 24, "SESSION_ID": session}
        url = re.sub(r"{{%(\w+)%}}", lambda name: ids[name[1]], self.url)
        self.submissions.append(Submission(pid, session, url))
        return self.submissions[-1]

    def receive_completion(self, submission, html):
        """Take the participant back by the page's link to Prolific, which must be there."""
        link = unescape(re.search(rf'href="({COMPLETION}[^"]*)"', html)[1])
        submission.status = self.codes[parse_qs(urlsplit(link).query)["cc"][0]]

    def list_awaiting_review(self):
        return [row.pid for row in self.submissions if row.status == "awaiting review"]

    def approve_ids(self, text):
        """One id a line."""
        waiting = {row.pid: row for row in self.submissions if row.status == "awaiting review"}
        for pid in text.splitlines():
            waiting.pop(pid).status = "approved"

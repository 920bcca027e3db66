"""HTTP clients of a Site: simulated participants who record each acknowledged answer."""

import json
import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from random import Random

FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}


def send_request(site, path, body=None, headers=()):
    """Send one request and follow no redirect. The response has a `text`."""
    with closing(HTTPConnection(site.bind, timeout=60)) as connection:
        connection.request(
            "GET" if body is None else "POST", path, body, FORM_HEADERS | dict(headers)
        )
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
        return response


class SimulatedParticipants:
    def __init__(self, site):
        self.site = site
        pool_sizes = "dict(Subject.objects.values_list('token', 'pool_size'))"
        self.pool_sizes = self._evaluate_expression(pool_sizes)
        self.tokens = list(self.pool_sizes)
        self.next_positions = dict.fromkeys(self.pool_sizes, 1)
        self.acknowledged = {}
        self.failures = []

    def post_answer(self, token, site=None):
        """Rate the next article. Returns the status, or None if there was no response."""
        path = f"/s/{token}/{self.next_positions[token]}/"
        answer = Random(path).choices(range(3), k=2)
        try:
            status = send_request(
                site or self.site, path, "relevance={}&novelty={}".format(*answer)
            ).status
        except OSError, HTTPException:
            status = None
        if status == 302:
            self.acknowledged[path] = answer
            self.next_positions[token] += 1
        else:
            self.failures.append(status)
        return status

    @contextmanager
    def rate_concurrently(self, pause=0):
        """Post answers from one thread per participant, until the block or their pool ends."""
        stop = threading.Event()

        def rate_pool(token):
            while self.next_positions[token] <= self.pool_sizes[token] and not stop.is_set():
                stop.wait(pause if self.post_answer(token) == 302 else 0.2)

        threads = [threading.Thread(target=rate_pool, args=[token]) for token in self.tokens]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def find_lost_answers(self, site=None):
        """Return the acknowledged answers that the site does not hold."""
        columns = "'subject__token', 'position', 'relevance', 'novelty'"
        rows = self._evaluate_expression(f"list(Judgment.objects.values_list({columns}))", site)
        stored = {f"/s/{token}/{position}/": answer for token, position, *answer in rows}
        return [path for path, answer in self.acknowledged.items() if stored.get(path) != answer]

    def _evaluate_expression(self, expression, site=None):
        code = f"import json; print(json.dumps({expression}))"
        return json.loads((site or self.site).run_python(code))


def log_in(site, username, password):
    """Return the headers of a logged-in researcher, or None."""
    form = send_request(site, "/admin/login/")
    token = re.search(r"csrftoken=(\w+)", form.getheader("Set-Cookie"))[1]
    body = f"username={username}&password={password}&csrfmiddlewaretoken={token}"
    response = send_request(site, "/admin/login/", body, {"Cookie": f"csrftoken={token}"})
    session = re.search(r"sessionid=\w+", response.getheader("Set-Cookie", ""))
    return session and {"Cookie": session[0]}

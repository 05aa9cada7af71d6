"""The part of GitHub's REST API that wheelmend uses, with its paging and its rate limits."""

import json
import re
import time
from contextlib import ExitStack
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.web import QuietHandler, serving

JOB_TOKEN, USER_TOKEN = "dummy-job-token", "dummy-user-token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
USER = {"login": "token-owner", "type": "User"}
_AUTHORS = {f"token {JOB_TOKEN}": BOT, f"token {USER_TOKEN}": USER}
_NOT_FOUND = (404, {"message": "Not Found"}, {})


def primary_limit(seconds):
    reset = str(int(time.time()) + seconds)
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Limit": "60", "X-RateLimit-Reset": reset}
    return 403, {"message": "API rate limit exceeded for installation."}, headers


def secondary_limit(seconds, status=403):
    message = "You have exceeded a secondary rate limit. Please wait a few minutes."
    return status, {"message": message}, {"Retry-After": str(seconds)}


class GitHub(ExitStack):
    """`intercept(method, path)` may return a status, a body and headers of its own."""

    def __init__(self):
        super().__init__()
        self.comments = {}
        """By `owner/repo#number`. An issue exists if it has an entry."""
        self.issues = []
        """Those that were opened through the API, or by `add_issue`."""
        self.indexer_runs = []
        self.pulls = {}
        self.branches = {}
        """Commits, newest first, by repository and branch."""
        self.requests = []
        self.intercept = lambda method, path: None
        self.url = self.enter_context(serving(self._handler()))

    def answer_once(self, method, answer):
        waiting = [answer]
        self.intercept = lambda used, _: waiting.pop() if waiting and used == method else None

    def add_comment(self, issue, body, user):
        number = sum(map(len, self.comments.values())) + 1
        url = f"{self.url}/repos/{issue.partition('#')[0]}/issues/comments/{number}"
        comment = {"id": number, "url": url, "body": body, "user": user}
        self.comments.setdefault(issue, []).append(comment)
        return comment

    def add_issue(self, repository, title, body, user):
        number = 100 + len(self.issues)
        url = f"{self.url}/repos/{repository}/issues/{number}"
        issue = {"number": number, "url": url, "title": title, "body": body, "user": user}
        self.issues.append(issue | {"state": "open"})
        return self.issues[-1]

    def add_indexer_run(self, started, status="in_progress", created=None):
        number = len(self.indexer_runs) + 1
        run = {
            "id": number,
            "url": f"{self.url}/repos/pytorch/test-infra/actions/runs/{number}",
            "html_url": f"{self.url}/pytorch/test-infra/actions/runs/{number}",
            "status": status,
            "created_at": f"{created or started:%Y-%m-%dT%H:%M:%SZ}",
            "run_started_at": f"{started:%Y-%m-%dT%H:%M:%SZ}",
        }
        self.indexer_runs.insert(0, run)
        return run

    def _page(self, path, query, items, under=None):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        following = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": following} if page * size < len(items) else {}
        shown = items[(page - 1) * size : page * size]
        return 200, {"total_count": len(items), under: shown} if under else shown, headers

    def _route(self, method, path, query, author, body):
        if method != "GET" and len(body["body"]) > 65536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}, {}
        if path == "/user":
            refusal = {"message": "Resource not accessible by integration"}
            return (200, USER, {}) if author == USER else (403, refusal, {})
        repository, rest = re.fullmatch(r"/repos/([^/]+/[^/]+)/(.*)", path).groups()
        if match := re.fullmatch(r"issues/(\d+)/comments", rest):
            if (issue := f"{repository}#{match[1]}") not in self.comments:
                return _NOT_FOUND
            if method == "POST":
                return 201, self.add_comment(issue, body["body"], author), {}
            return self._page(path, query, self.comments[issue])
        if rest == "issues":
            if method == "POST":
                return 201, self.add_issue(repository, body["title"], body["body"], author), {}
            wanted = [each for each in self.issues if each["state"] == query["state"]]
            return self._page(path, query, wanted[::-1])
        if method == "PATCH":
            everywhere = (each for them in (*self.comments.values(), self.issues) for each in them)
            comment = next(each for each in everywhere if each["url"] == self.url + path)
            comment.update(body)
            return 200, comment, {}
        if path == "/repos/pytorch/test-infra/actions/workflows/update-s3-html.yml/runs":
            runs = [
                run
                for run in self.indexer_runs
                if run["created_at"] >= query.get("created", "").removeprefix(">=")
                and query.get("status") in (None, run["status"])
            ]
            return self._page(path, query, runs, "workflow_runs")
        if pull := self.pulls.get(f"{repository}#{rest.removeprefix('pulls/')}"):
            return 200, pull, {}
        if rest == "commits" and (history := self.branches.get((repository, query["sha"]))):
            since = [c for c in history if c["commit"]["committer"]["date"] >= query["since"]]
            return self._page(path, query, since)
        return _NOT_FOUND

    def _handler(self):
        github = self

        class Handler(QuietHandler):
            def do_GET(self):
                url, token = urlsplit(self.path), self.headers.get("Authorization")
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = (self.command, unquote(url.path))
                github.requests.append(request)
                if token not in _AUTHORS and (token or self.command != "GET"):
                    answer = 401, {"message": "Bad credentials"}, {}
                else:
                    query, body = dict(parse_qsl(url.query)), json.loads(sent or "{}")
                    answer = github.intercept(*request) or github._route(
                        *request, query, _AUTHORS.get(token), body
                    )
                status, body, headers = answer
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.answer(status, data, {"Content-Type": "application/json"} | headers)

            do_POST = do_PATCH = do_GET

        return Handler

"""Open an issue in Gitea, then comment on it: the new issue's number is in the last request's path."""

from ..flow import Target
from .gitea import TITLE, Gitea

COMMENT = "Water is on its way"


class GiteaComment(Gitea):
    name = "gitea-comment"
    port = 21011
    target = Target("POST", "/comments$")
    typed = {"title": TITLE, "content": COMMENT}
    sources = {
        "path:issue number": "POST .../issues/new json:redirect (last path segment)",
        "form:_csrf": "cookie _csrf, or a hidden input",
    }

    def done(self):
        return self.new_issues() == [(TITLE, 1)]

    def act(self, page):
        super().act(page)
        page.fill("#comment-form textarea[name=content]", COMMENT)
        page.click("#comment-button")

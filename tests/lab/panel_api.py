"""A client of the panel's API that is logged in as the operator."""

import httpx


class PanelClient:
    def __init__(self, box):
        self.box, self.http = box, httpx.Client(base_url=box.url, trust_env=False, timeout=120)
        self.log_in()

    def log_in(self):
        self.http.cookies.clear()
        self.http.get("", auth=(self.box.user, self.box.password)).raise_for_status()
        csrf = self.http.get("api/session").json()["csrf"]
        self.http.headers.update({"X-CSRF-Token": csrf, "Origin": self.box.url.rstrip("/")})

    def get_view(self):
        return self.http.get("api/panel").raise_for_status().json()

    def post_action(self, path, **body):
        response = self.http.post(f"api/{path}", json=body)
        return response.json()["error"] if response.is_error else None

    def find_row(self, section, **expected_fields):
        rows = self.get_view()[section]
        rows = rows["hosts"] if section == "traffic" else rows
        return next((row for row in rows if expected_fields.items() <= row.items()), None)

"""Any device with an HTTP API, by the requests that the settings spell out."""

import json
import re
from collections.abc import Callable
from urllib.parse import quote
from xml.sax.saxutils import escape

from requests.auth import HTTPDigestAuth

from autoscaler.api.power import Http, HttpRequest, Outcome
from autoscaler.power import (
    ACTIONS,
    Misconfigured,
    PowerError,
    State,
    Verb,
    http_client,
    require_ability,
)
from autoscaler.power.secret import Secret

_PLACEHOLDER = re.compile(r"\$(\$?)\{([-._A-Za-z0-9]+)\}")


def _for_url(value: str) -> str:
    return quote(value, safe="")


def _for_body(content_type: str) -> Callable[[str], str]:
    if "json" in content_type:
        return lambda value: json.dumps(value)[1:-1]
    if "x-www-form-urlencoded" in content_type:
        return _for_url
    if "xml" in content_type:
        return lambda value: escape(value, {'"': "&quot;", "'": "&apos;"})
    return str


class HttpDriver:
    def __init__(self, settings: Http, secret: Secret) -> None:
        self._settings = settings
        self._secret = secret
        self._client = http_client.Client("http", settings)
        self._login: tuple[str, str] | None = None
        if settings.username or (secret.name and secret.get("username") and secret.get("password")):
            self._login = (secret.username(settings.username), secret.need("password"))
        # What each host has asked for.
        self._auth: dict[str, http_client.Auth] = {}

    def check(self, verb: Verb) -> None:
        require_ability(self._settings, verb)

    def state(self) -> State | None:
        if (wanted := self._settings.state) is None:
            return None
        if wanted.on_value == wanted.off_value:
            raise Misconfigured("http.state.onValue equals offValue: make them differ")
        answer = self._ask("state", wanted)
        where = http_client.host_of(wanted.url)
        value = answer.text.strip()
        if wanted.field:
            found = http_client.dig(answer.json(), *wanted.field.split("."))
            if found is None or isinstance(found, dict | list):
                raise Misconfigured(
                    f"the answer of {where} has no JSON value at {wanted.field}: "
                    "check http.state.field, its url, and any password in that"
                )
            value = found if isinstance(found, str) else json.dumps(found)
        if value not in (wanted.on_value, wanted.off_value):
            # Only a plain word: a page might quote a password in a spelling that we do not mask.
            if re.fullmatch(r"[\w.-]{1,40}", value):
                self._secret.log("state", value)
            raise Misconfigured(
                f"the state that {where} reports is neither http.state.onValue nor offValue: "
                "correct those, or check that the device is available"
            )
        return State.ON if value == wanted.on_value else State.OFF

    def send(self, verb: Verb) -> None:
        self.check(verb)
        self._ask(ACTIONS[verb], getattr(self._settings, ACTIONS[verb]))

    def close(self) -> None:
        """Each request has a connection of its own."""

    def _fill(self, text: str, encode: Callable[[str], str] = str) -> str:
        return _PLACEHOLDER.sub(
            lambda match: match[0][1:] if match[1] else encode(self._secret.need(match[2])), text
        )

    def _headers(self, template: HttpRequest) -> dict[str, str]:
        """The request's own replace the driver's, in whatever case they are written."""
        both = (*self._settings.headers.items(), *template.headers.items())
        merged = dict({name.lower(): (name, value) for name, value in both}.values())
        looks_like_json = (template.body or "").lstrip().startswith(("{", "["))
        if looks_like_json and not _header(merged, "content-type"):
            merged["Content-Type"] = "application/json"
        return merged

    def _build(self, name: str, template: HttpRequest) -> http_client.Request:
        headers = {key: self._fill(value) for key, value in self._headers(template).items()}
        for key, value in headers.items():
            if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
                raise Misconfigured(
                    f"the header {key} of http.{name} would hold a line break or a control "
                    "character: take it out of the header, or of the Secret's key that fills it"
                )
        encode = _for_body(_header(headers, "content-type").lower())
        return http_client.Request(
            method=template.method or ("GET" if name == "state" else "POST"),
            url=self._fill(template.url, _for_url),
            where=http_client.host_of(template.url),
            changes=name != "state",
            headers={key: value.strip().encode() for key, value in headers.items()},
            body=None if template.body is None else self._fill(template.body, encode).encode(),
        )

    def _carries_login(self, template: HttpRequest) -> bool:
        headers = self._headers(template)
        texts = (template.url, template.body or "", *headers.values())
        return bool(_header(headers, "authorization")) or any("${password}" in t for t in texts)

    def _ask(self, name: str, template: HttpRequest) -> http_client.Answer:
        request = self._build(name, template)
        where = request.where
        auth = self._auth.get(where)
        answer = self._client.send(request, auth)
        # The first request has no login, so that a digest device never gets the bare password.
        challenged = answer.status in (401, 403) and auth is None
        if challenged and self._login and not self._carries_login(template):
            scheme = HTTPDigestAuth if answer.offers("digest") else http_client.basic
            self._auth[where] = scheme(*self._login)
            answer = self._client.send(request, self._auth[where])
        if answer.ok:
            return answer
        http_client.raise_if_busy(request, answer)
        said = f"{where} answered http.{name} with HTTP {answer.status}"
        if answer.status in (401, 403):
            remedy = "set username and secretName"
            if self._secret.name:
                remedy = f"check the username, the Secret {self._secret.name}, and their rights"
            raise PowerError(f"{said}, refusing the login: {remedy}", Outcome.BAD_CREDENTIALS)
        if answer.status in (404, 405):
            raise Misconfigured(f"{said}: check that request's url and method")
        raise PowerError(f"{said}: check that request, and the device's own log")


def _header(headers: dict[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")

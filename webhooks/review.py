"""Reads and writes the AdmissionReview messages that the API server exchanges with a webhook."""

import base64
import json
from typing import Literal

from pydantic import Field

from autoscaler.api.meta import Json, Model

_API_VERSION = "admission.k8s.io/v1"


class Request(Model):
    """The fields of an AdmissionRequest that the webhooks read."""

    uid: str = Field(min_length=1)
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    namespace: str | None = None
    sub_resource: str | None = None
    object: Json | None = None
    old_object: Json | None = None


class Review(Model):
    """The AdmissionReview that the API server posts."""

    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


def allow(warnings: list[str] | None = None, patch: list[Json] | None = None) -> Json:
    """Return a response that admits the object, with any warnings and JSON patch."""
    response: Json = {"allowed": True, "warnings": warnings or []}
    if patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
    return response


def refuse(message: str, warnings: list[str]) -> Json:
    """Return a response that rejects the object, with the message that kubectl shows."""
    return {"allowed": False, "warnings": warnings, "status": {"code": 403, "message": message}}


def reply(request: Request, response: Json) -> Json:
    """Wrap a response in the AdmissionReview that answers this request."""
    body = {"uid": request.uid, **response}
    return {"apiVersion": _API_VERSION, "kind": "AdmissionReview", "response": body}

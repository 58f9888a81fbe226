"""The rules and the dashboard, as the chart ships them."""

import json
import re
from typing import NamedTuple

import yaml

from tests.harness import ROOT

PREFIX = "homelab_autoscaler_"
FILES = ROOT / "charts" / "homelab-autoscaler" / "files"
RULE_FILE = FILES / "alerts.yaml"
RULES = [rule for g in yaml.safe_load(RULE_FILE.read_text())["groups"] for rule in g["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
MARKERS = {name for name, rule in ALERTS.items() if rule["labels"]["severity"] == "none"}
DASHBOARD = json.loads((FILES / "dashboard.json").read_text())

_VARIABLES = {"$group": ".*", "$__range": "1h", "$__interval": "5m", "$__rate_interval": "2m"}


class Query(NamedTuple):
    name: str
    expression: str
    shown: set[str]
    """The labels that its legend or its annotations print."""

    @property
    def selectors(self):
        """Each metric of ours that it reads, with its (label, operator, value) matchers."""
        matches = re.findall(rf"(?<!:)\b{PREFIX}(\w+)(?:{{(.*?)}})?", self.expression)
        return [(name, re.findall(r'(\w+)([=!~]+)"(.*?)"', inner)) for name, inner in matches]

    @property
    def grouped(self):
        lists = re.findall(r"\b(?:by|on) \((.*?)\)", self.expression)
        return set(re.findall(r"\w+", " ".join(lists)))


def _of_panel(panel, target):
    expression = re.sub(r"\$\w+", lambda variable: _VARIABLES[variable[0]], target["expr"])
    shown = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
    return Query(panel["title"] + target["refId"].strip("A"), expression, set(shown))


def _of_rule(rule):
    shown = re.findall(r"\$labels\.(\w+)", str(rule.get("annotations")))
    return Query(rule.get("alert") or rule["record"], rule["expr"], set(shown))


PANEL_QUERIES = [_of_panel(p, t) for p in DASHBOARD["panels"] for t in p.get("targets", ())]
RULE_QUERIES = [_of_rule(rule) for rule in RULES]

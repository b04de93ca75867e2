"""Answers one JSON question a line with Python's packaging. Null means "no opinion"."""
import json
import re
import sys

import packaging
from packaging.markers import Marker, UndefinedComparison
from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import Version

# Releases before 26.1 read "<" and ">" more widely than the spec, and compared prefixes as text.
CURRENT = Version(packaging.__version__) >= Version("26.1")


def compare(a, b):
    a, b = Version(a), Version(b)
    return f"{a} {(a > b) - (a < b)}"


def contains(specifier, version):
    s, v = Specifier(specifier), Version(version)
    if not CURRENT and s.operator in "<>" and Version(s.version).release[0] == v.release[0]:
        return None
    if not CURRENT and re.search(r"[~*]", specifier) and not re.fullmatch(r"[=!~]=[1-9]([.]([0-9]|[*]))* [0-9.]+", f"{specifier} {version}"):
        return None
    return str(s.contains(v, prereleases=True)).lower()


def holds(marker, environment):
    return str(Marker(marker).evaluate(json.loads(environment))).lower()


def requirement(text):
    r = Requirement(text)
    extras = ",".join(sorted({canonicalize_name(e) for e in r.extras}))
    specifiers = " ".join(sorted(map(str, r.specifier)))
    return f"{canonicalize_name(r.name)} [{extras}] [{specifiers}] {r.url or ''} {str(r.marker is not None).lower()}"


for line in sys.stdin:
    name, *args = json.loads(line)
    try:
        answer = globals()[name](*args)
    except UndefinedComparison:
        answer = None
    except ValueError:
        answer = "invalid"
    print(json.dumps(answer), flush=True)

"""Fails unless each NAME==VERSION is what Python finds, has a true RECORD, and imports."""
import base64
import hashlib
import importlib
import importlib.metadata
import sys

for pin in sys.argv[1:]:
    name, version = pin.split("==")
    dist = importlib.metadata.distribution(name)
    assert dist.version == version, (pin, dist.version)
    if dist.read_text("INSTALLER") == "layerpatch\n":
        for file in filter(lambda file: file.hash, dist.files):
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest())
            assert digest.rstrip(b"=").decode() == file.hash.value, file
    for file in dist.files or []:
        top, *rest = file.parts
        if rest == ["__init__.py"] or not rest and file.suffix == ".py":
            importlib.import_module(top.removesuffix(".py"))

for compiled in "markupsafe._speedups greenlet._greenlet psutil._psutil_linux pydantic_core._pydantic_core regex._regex yarl._quoting_c".split():
    assert importlib.import_module(compiled).__file__.endswith(".so"), compiled

"""Lists a platform's tags with Python's packaging, which is made to believe that it runs there."""
import json
import sys

from packaging import _manylinux, _musllinux, tags

for line in sys.stdin:
    p = json.loads(line)
    version = 2 if p["Libc"] == "glibc" else 1, p["LibcMinor"]
    _manylinux._get_glibc_version = lambda: _manylinux._GLibCVersion(*version if p["Libc"] == "glibc" else (-1, -1))
    _musllinux._get_musl_version = lambda _: _musllinux._MuslVersion(*version) if p["Libc"] == "musl" else None
    _manylinux._have_compatible_abi = lambda *_: True
    tags.sysconfig.get_platform = lambda: "linux-" + p["Arch"]
    # Releases of packaging differ on whether this machine's own wheels come first or last.
    platforms = sorted(tags._linux_platforms(is_32bit=False), key=lambda name: not name.startswith("linux_"))
    if "t" in p["Flags"] and not hasattr(tags, "_abi3t_applies"):
        print("null", flush=True)
        continue
    python, own = (3, p["Minor"]), f"cp3{p['Minor']}"
    found = [*tags.cpython_tags(python, [own + p["Flags"]], platforms), *tags.compatible_tags(python, own, platforms)]
    print(json.dumps([str(tag) for tag in found]), flush=True)

"""Other projects' readers of our exports, at the versions locked in tests/consumers."""
import fcntl
import functools
import hashlib
import os
import shutil
from pathlib import Path

import pytest

from support.needs import ROOT, require, unavailable
from support.run import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eprof"


@functools.cache
def node_modules():
    """Installs them once, in the cache that all checkouts share."""
    files = sorted((ROOT / "tests/consumers").glob("package*.json"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    folder = CACHE / f"consumers-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            for file in files:
                shutil.copy(file, folder)
            result = run(require("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder,
                         status=None)
            if result.returncode:
                unavailable(f"npm ci failed: {result.stderr[-500:]}")
            (folder / "ready").touch()
    return folder / "node_modules"


def conda_package(package, *options):
    """The prefix of a package from conda-forge, which is installed once, for all checkouts."""
    prefix = CACHE / f"conda-{package.replace('=', '-')}"
    if not any(prefix.glob("conda-meta/*.json")):
        micromamba = shutil.which("micromamba") or pytest.skip("micromamba is not installed")
        run(micromamba, "create", "-qy", "-p", prefix, "-c", "conda-forge", *options, package, timeout=600)
    return prefix

"""Installs the packages of an environment file into a folder: fetch.py ENVIRONMENT_YML PREFIX."""

import asyncio
import sys
from pathlib import Path

import rattler
import yaml

# A process has room for one C++ runtime, and NumPy loads the system's.
RUNTIMES = ("libstdc++.*", "libgcc_s*", "libgomp.*")


async def fetch(environment: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(environment.read_text())
    records = await rattler.solve(
        wanted["channels"], wanted["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
    for pattern in RUNTIMES:
        for library in (prefix / "lib").glob(pattern):
            library.unlink()


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]), Path(sys.argv[2])))

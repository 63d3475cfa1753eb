"""The wall time and peak memory of a command."""

import subprocess
import sys
from pathlib import Path
from typing import Any


def cost_of(command: list[str], log: Path) -> dict[str, Any]:
    """`seconds` and `peak_mb`, and `error` if the command failed. All that it prints goes to `log`."""
    timed = [sys.executable, "-S", str(Path(__file__).with_name("timed.py")), *command]
    with log.open("w") as file:
        figures = subprocess.run(timed, stdout=subprocess.PIPE, stderr=file, text=True, check=False).stdout.split()
    cost: dict[str, Any] = {"seconds": float(figures[1]), "peak_mb": int(figures[2])} if figures else {}
    if figures[:1] != ["0"]:
        cost["error"] = (log.read_text().strip().splitlines() or [f"it ended with {figures[:1]}"])[-1][:200]
    return cost

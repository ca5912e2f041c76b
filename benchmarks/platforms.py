"""Which machines install crossbits from wheels alone: python -m benchmarks.platforms [EXTRA...]

It needs uv on the path, and the package index. It resolves for each machine, and installs nothing.
"""

import os
import re
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from benchmarks.common import report
from harness import ROOT

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
# uv's name for each, its sys_platform and platform_machine, and its version of macOS.
MACHINES = {
    "Windows, x64": ("x86_64-pc-windows-msvc", "win32", "AMD64", 0),
    "Windows, ARM": ("aarch64-pc-windows-msvc", "win32", "ARM64", 0),
    **{f"macOS {n}, Apple silicon": ("aarch64-apple-darwin", "darwin", "arm64", n) for n in (14, 15)},
    **{f"macOS {n}, Intel": ("x86_64-apple-darwin", "darwin", "x86_64", n) for n in (13, 14, 15)},
    "Linux, x64": ("x86_64-manylinux_2_28", "linux", "x86_64", 0),
    "Linux, ARM": ("aarch64-manylinux_2_28", "linux", "aarch64", 0),
}


def needs(machine: str, python: str, extras: list[str]) -> list[Requirement]:
    """Return what the project asks for there. The markers are read here, since uv knows no kernel."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    _, system, processor, macos = MACHINES[machine]
    there = {"sys_platform": system, "platform_machine": processor, "python_version": python}
    there["platform_version"] = f"Darwin Kernel Version {macos + 9}.0.0" if macos else ""
    lines = project["dependencies"] + [
        one for name in extras for one in project["optional-dependencies"][name]
    ]
    found = [one for one in map(Requirement, lines) if not one.marker or one.marker.evaluate(there)]
    for one in found:
        one.marker = None
    return [one for one in found if one.name != "crossbits"]


def verdict(machine: str, python: str, extras: list[str]) -> str:
    """Return whether the newest releases all have wheels, or else older ones have, or what has none."""
    target, *_, macos = MACHINES[machine]
    wanted = needs(machine, python, extras)

    def resolve(*options: str) -> subprocess.CompletedProcess[str]:
        command = "uv pip compile - --quiet --no-header --no-annotate --prerelease disallow".split()
        return subprocess.run(
            [*command, "--python-platform", target, "--python-version", python, *options],
            input="\n".join(map(str, wanted)),
            env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos}.0"},
            capture_output=True,
            text=True,
        )

    wheels = resolve("--only-binary", ":all:")
    if wheels.returncode:
        lacking = re.search(
            r"Wheels are required for `(.+?)`|Wheels are available for `(.+?)`", wheels.stderr
        )
        if not lacking:
            raise SystemExit(wheels.stderr)
        return f"**no**: {lacking[1] or lacking[2]}"
    answer = "yes" if resolve().stdout == wheels.stdout else "if wheels are preferred"
    return answer if "cvxopt==" in wheels.stdout else f"{answer}; no cvxopt"


if __name__ == "__main__":
    rows = [[name, *(verdict(name, python, sys.argv[1:]) for python in PYTHONS)] for name in MACHINES]
    report("Installs from wheels alone", ["Machine", *(f"Python {one}" for one in PYTHONS)], rows)

"""Run every benchmark, or those named, each in its own process.

A name is a folder (speed), a script (scan) or both (speed.scan).
"""

import subprocess
import sys

from benchmarks.common import hardware
from harness import ROOT

FOLDERS = ("speed", "search", "tuning")


def every_benchmark() -> list[str]:
    """Return the modules that can be run. They are found and not listed, so that none is forgotten."""
    files = (file for folder in FOLDERS for file in sorted((ROOT / "benchmarks" / folder).glob("*.py")))
    scripts = (file for file in files if 'if __name__ == "__main__":' in file.read_text(encoding="utf-8"))
    return [*(f"{file.parent.name}.{file.stem}" for file in scripts), "results"]


def chosen(names: list[str]) -> list[str]:
    spellings = {module: {module, *module.split(".")} for module in every_benchmark()}
    if unknown := set(names).difference(*spellings.values()):
        sys.exit(f"There is no benchmark {min(unknown)!r}. Choose from: {', '.join(spellings)}.")
    return [module for module, own in spellings.items() if not names or own & set(names)]


def main() -> None:
    modules, failed = chosen(sys.argv[1:]), []
    print(f"Measured on {hardware()}.")
    for module in modules:
        print(f"\n## python -m benchmarks.{module}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{module}"], cwd=ROOT).returncode:
            failed.append(module)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()

"""Prints every benchmark as a Markdown table: `python benchmarks/run.py`."""

import platform
import sys
from importlib import metadata

import host
import numpy
from timing import HEADER

import interop

PEERS = ("numpy", "torch", "cupy", "numba-cuda", "cuda-core", "apache-tvm-ffi")


def main() -> None:
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    versions = [
        f"{name} {version}"
        for name, version in sorted(installed.items())
        if name.partition("-cuda1")[0] in PEERS
    ]
    gpu = interop.driver.device_name(0) if interop.driver.available() else "no GPU"
    print(f"Python {platform.python_version()}, {platform.machine()}, {gpu}; {', '.join(versions)}")
    print(f"A View of four axes takes {sys.getsizeof(interop.view(numpy.zeros((2,) * 4)))} bytes.")
    print(f"\n{HEADER}")
    for row in host.rows():
        print(row, flush=True)
    if interop.driver.available():
        import gpu as gpu_benchmarks

        for row in gpu_benchmarks.rows():
            print(row, flush=True)


if __name__ == "__main__":
    main()

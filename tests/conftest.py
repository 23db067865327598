import os

import pytest
from hypothesis import HealthCheck, settings

# JAX otherwise takes three quarters of the GPU in every test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Streams that share a hardware queue are ordered by accident, and then no control can race.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from interop import driver

        if not driver.available():
            pytest.skip(f"needs a GPU: {driver.unavailable_reason()}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    required = os.environ.get("INTEROP_REQUIRE_GPU") == "1" and item.get_closest_marker("gpu")
    if required and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"INTEROP_REQUIRE_GPU=1 forbids this skip. {report.longrepr[2]}"
    return report

"""These tests need a GPU."""

from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def gpu(build_dir):
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
        pytest.skip("this machine has no NVIDIA GPU with a driver")
    if b"Sluice was built without CUDA" in (build_dir / "sluice").read_bytes():
        pytest.skip("Sluice was built without CUDA")

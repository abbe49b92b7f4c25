"""Block formats against the gguf package, and half precision against NumPy."""

import numpy as np
import pytest

gguf = pytest.importorskip("gguf")

ALL_HALVES = np.arange(1 << 16, dtype=np.uint16)


def assert_same_bits(ours, theirs):
    """NaNs need only agree in being NaNs."""
    numbers = ~np.isnan(theirs)
    np.testing.assert_array_equal(np.isnan(ours), ~numbers)
    bits = f"u{theirs.itemsize}"
    np.testing.assert_array_equal(ours[numbers].view(bits), theirs[numbers].view(bits))


@pytest.mark.parametrize("name", ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"])
def test_random_blocks_dequantise_bit_for_bit_as_in_the_gguf_package(format_probe, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.random.default_rng(0).integers(0, 256, (2000, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(blocks, kind).ravel()
    assert np.isfinite(expected).mean() > 0.9
    ours = format_probe.output("dequantise", name, stdin=blocks.tobytes())
    assert_same_bits(np.frombuffer(ours, np.float32), expected)


def test_every_half_widens_exactly(format_probe):
    ours = format_probe.output("dequantise", "F16", stdin=ALL_HALVES.tobytes())
    assert_same_bits(np.frombuffer(ours, np.float32), ALL_HALVES.view(np.float16).astype(np.float32))


def test_floats_narrow_to_the_nearest_half_at_and_around_every_tie(format_probe):
    halves = np.append(ALL_HALVES[:0x7C00].view(np.float16).astype(np.float32), np.float32(65536))
    ties = (halves[:-1] + halves[1:]) / 2
    anywhere = np.random.default_rng(0).integers(0, 1 << 31, 100_000, dtype=np.uint32).view(np.float32)
    edges = [np.nextafter(ties, np.float32(towards)) for towards in (0, np.inf)]
    floats = np.concatenate([halves, ties, *edges, anywhere, np.float32([np.inf, np.nan])])
    floats = np.concatenate([floats, -floats])
    with np.errstate(over="ignore", invalid="ignore"):
        expected = floats.astype(np.float16)
    assert_same_bits(np.frombuffer(format_probe.output("narrow", "F16", stdin=floats.tobytes()), np.float16), expected)

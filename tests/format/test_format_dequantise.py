"""Block formats against the gguf package, and half precision against NumPy."""

import runpy
from pathlib import Path

import numpy as np
import pytest

gguf = pytest.importorskip("gguf")

ROOT = Path(__file__).resolve().parents[2]
TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_1", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
TYPES += ["IQ4_NL", "IQ4_XS", "IQ3_XXS", "IQ3_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S", "IQ1_M", "MXFP4"]
ALL_HALVES = np.arange(1 << 16, dtype=np.uint16)


def assert_same_bits(ours, theirs):
    """NaNs need only agree in being NaNs."""
    numbers = ~np.isnan(theirs)
    np.testing.assert_array_equal(np.isnan(ours), ~numbers)
    bits = f"u{theirs.itemsize}"
    np.testing.assert_array_equal(ours[numbers].view(bits), theirs[numbers].view(bits))


@pytest.mark.parametrize("name", TYPES)
def test_random_blocks_dequantise_bit_for_bit_as_in_the_gguf_package(format_probe, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.random.default_rng(0).integers(0, 256, (2000, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = gguf.dequantize(blocks, kind).ravel()
    assert np.isfinite(expected).mean() > 0.9
    ours = format_probe.output("dequantise", name, stdin=blocks.tobytes())
    assert_same_bits(np.frombuffer(ours, np.float32), expected)


def test_codebooks_are_what_their_script_writes():
    header = runpy.run_path(str(ROOT / "scripts/codebooks.py"))["header"]()
    assert (ROOT / "src/format/codebooks.h").read_text() == header


def dequantised(format_probe, name, *fields):
    """Of the blocks that have these fields, each [blocks, ...]."""
    blocks = np.hstack([field.view(np.uint8) for field in fields])
    ours = format_probe.output("dequantise", name, stdin=blocks.tobytes())
    return np.frombuffer(ours, np.float32).reshape(len(blocks), -1)


def e4m3_values(codes):
    torch = pytest.importorskip("torch")
    return torch.tensor(codes).view(torch.float8_e4m3fn).float().numpy()


def values_of_nibbles(nibbles, kind, unit_scale):
    """What the gguf package makes of each 16 bytes, in a block of `kind` whose scale is 1."""
    runs = nibbles.reshape(-1, 16)
    scales = np.tile(np.frombuffer(unit_scale, np.uint8), (len(runs), 1))
    return gguf.dequantize(np.hstack([scales, runs]), gguf.GGMLQuantizationType[kind]).reshape(len(nibbles), -1)


def test_fp8_codes_are_pytorchs_e4m3(format_probe):
    scales, codes = np.float32([[0.3], [-7e-4], [1], [90]]), np.arange(256, dtype=np.uint8).reshape(4, 64)
    assert_same_bits(dequantised(format_probe, "FP8", scales, codes), scales * e4m3_values(codes))


def test_nvfp4_is_mxfp4s_codes_under_two_scales(format_probe):
    random = np.random.default_rng(0)
    scales, groups = random.random((64, 1), np.float32), np.arange(256, dtype=np.uint8).reshape(64, 4)
    nibbles = random.integers(0, 256, (64, 32), dtype=np.uint8)
    expected = (scales * e4m3_values(groups)).repeat(16, axis=1) * values_of_nibbles(nibbles, "MXFP4", bytes([127]))
    assert_same_bits(dequantised(format_probe, "NVFP4", scales, groups, nibbles), expected)


def test_int4_is_q4_0s_codes_under_a_bfloat16(format_probe):
    random = np.random.default_rng(0)
    scales = gguf.quantize(random.standard_normal((64, 1), np.float32), gguf.GGMLQuantizationType.BF16)
    nibbles = random.integers(0, 256, (64, 16), dtype=np.uint8)
    codes = values_of_nibbles(nibbles, "Q4_0", np.float16(1).tobytes())
    expected = gguf.dequantize(scales, gguf.GGMLQuantizationType.BF16) * codes
    assert_same_bits(dequantised(format_probe, "INT4", scales, nibbles), expected)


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

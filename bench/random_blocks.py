"""Random but valid blocks of the quantised types, for weights that need no quantiser."""

import math

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

# Where a block keeps its half-precision factors, in bytes, and their ratio. A second factor is for the minimums or
# the offset: at half the largest code, it centres the values on zero. Every other bit of a block may hold anything.
FACTORS: dict[TensorType, tuple[int, tuple[float, ...]]] = {
    TensorType.Q8_0: (0, (1,)),
    TensorType.Q4_0: (0, (1,)),
    TensorType.Q5_0: (0, (1,)),
    TensorType.Q4_K: (0, (1, 7.5)),
    TensorType.Q5_K: (0, (1, 15.5)),
    TensorType.Q6_K: (208, (1,)),
    TensorType.Q4_1: (0, (1, -7.5)),
    TensorType.Q5_1: (0, (1, -15.5)),
    TensorType.Q2_K: (80, (1, 1.5)),
    TensorType.Q3_K: (108, (1,)),
    TensorType.IQ4_NL: (0, (1,)),
    TensorType.IQ4_XS: (0, (1,)),
    TensorType.IQ3_XXS: (0, (1,)),
    TensorType.IQ3_S: (0, (1,)),
    TensorType.IQ2_XXS: (0, (1,)),
    TensorType.IQ2_XS: (0, (1,)),
    TensorType.IQ2_S: (0, (1,)),
    TensorType.IQ1_S: (0, (1,)),
}
# All that `random_blocks` makes. The last two keep their one factor in another form.
BLOCK_TYPES = [*FACTORS, TensorType.IQ1_M, TensorType.MXFP4]
CALIBRATION_BLOCKS = 256


def factors_of(blocks: NDArray[np.uint8], kind: TensorType) -> NDArray[np.float16]:
    """A writable view [..., factors] into blocks [..., block bytes]. A block's values are proportional to them."""
    offset, ratios = FACTORS[kind]
    return blocks[..., offset : offset + 2 * len(ratios)].view(np.float16)


def set_scales(blocks: NDArray[np.uint8], kind: TensorType, scales: NDArray[np.float32]) -> None:
    """Makes the values of each block [block bytes] proportional to its scale; for MXFP4, to a power of two near it."""
    if kind == TensorType.MXFP4:
        blocks[:, 0] = np.round(np.log2(np.abs(scales))) + 128
    elif kind == TensorType.IQ1_M:
        words = blocks[:, -8:].view(np.uint16)
        halves = scales.astype(np.float16).view(np.uint16)
        words[:] = words & 0x0FFF | halves[:, None] << np.array([12, 8, 4, 0], np.uint16) & 0xF000
    else:
        factors_of(blocks, kind)[:] = scales[:, None] * np.array(FACTORS[kind][1], np.float32)


def random_blocks(
    random: np.random.Generator, shape: tuple[int, ...], kind: TensorType, spread: float
) -> NDArray[np.uint8]:
    """The stored rows of a tensor whose values have a mean near 0 and a standard deviation near `spread`."""
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(shape) // block_values
    words = random.integers(2**64, size=math.ceil(count * block_bytes / 8), dtype=np.uint64)
    blocks = words.view(np.uint8)[: count * block_bytes].reshape(count, block_bytes)

    sample = blocks[:CALIBRATION_BLOCKS]
    set_scales(sample, kind, np.ones(len(sample), np.float32))
    step = spread / float(gguf.dequantize(sample, kind).std())
    # Blocks differ in size and sign, so that a kernel which takes a neighbour's factor gives a wrong answer.
    steps = (step * np.array([-1.25, -1, -0.75, 0.75, 1, 1.25])).astype(np.float32)
    set_scales(blocks, kind, steps[random.integers(len(steps), size=count, dtype=np.uint8)])
    return blocks.reshape(*shape[:-1], -1)

"""Random but valid blocks of the quantised types, for weights that need no quantiser."""

import math

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

# Where a block keeps its half-precision factors, in bytes, and their ratio. A second factor multiplies the minimums:
# at half the largest code, it centres the values on zero. Every other bit of a block may hold anything.
FACTORS: dict[TensorType, tuple[int, tuple[float, ...]]] = {
    TensorType.Q8_0: (0, (1,)),
    TensorType.Q4_0: (0, (1,)),
    TensorType.Q5_0: (0, (1,)),
    TensorType.Q4_K: (0, (1, 7.5)),
    TensorType.Q5_K: (0, (1, 15.5)),
    TensorType.Q6_K: (208, (1,)),
}
CALIBRATION_BLOCKS = 256


def factors_of(blocks: NDArray[np.uint8], kind: TensorType) -> NDArray[np.float16]:
    """A writable view [..., factors] into blocks [..., block bytes]. A block's values are proportional to them."""
    offset, ratios = FACTORS[kind]
    return blocks[..., offset : offset + 2 * len(ratios)].view(np.float16)


def random_blocks(
    random: np.random.Generator, shape: tuple[int, ...], kind: TensorType, spread: float
) -> NDArray[np.uint8]:
    """The stored rows of a tensor whose values have a mean near 0 and a standard deviation near `spread`."""
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(shape) // block_values
    words = random.integers(2**64, size=math.ceil(count * block_bytes / 8), dtype=np.uint64)
    blocks = words.view(np.uint8)[: count * block_bytes].reshape(count, block_bytes)
    ratios = np.array(FACTORS[kind][1], np.float32)

    sample = blocks[:CALIBRATION_BLOCKS]
    factors_of(sample, kind)[:] = ratios
    step = spread / float(gguf.dequantize(sample, kind).std())
    # Blocks differ in size and sign, so that a kernel which takes a neighbour's factor gives a wrong answer.
    steps = np.outer([-1.25, -1, -0.75, 0.75, 1, 1.25], step * ratios).astype(np.float16)
    factors_of(blocks, kind)[:] = steps[random.integers(len(steps), size=count, dtype=np.uint8)]
    return blocks.reshape(*shape[:-1], -1)

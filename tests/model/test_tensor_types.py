"""Every tensor type, through a whole model. The reference runs on the weights as the gguf package decodes them."""

import functools
import itertools
import subprocess

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as TensorType

from bench.gguf_export import encode, named_weights, stays_float
from bench.gguf_file import Tensor, write_gguf
from bench.random_blocks import BLOCK_TYPES, random_blocks
from model import reference
from model.tiny_models import QWEN3_MOE, build, metadata, save_folder, save_gguf

# Qwen3-MoE's GGUF keeps transformers' order of rows, so decoded tensors go straight back into the model.
WIDE = QWEN3_MOE.varied(hidden_size=256, head_dim=64, moe_intermediate_size=256, num_experts=4)
# Rows of 3, 5 and 6 small blocks, which fill no large one.
RAGGED = QWEN3_MOE.varied(hidden_size=160, head_dim=48, moe_intermediate_size=96, num_experts=4)

# Activations are rounded too: to 8 bits for the block types, and maybe to the weights' own type for the others.
TOLERANCE = 0.15
MARGIN = 0.1
FLOAT_TOLERANCES = {"F32": reference.TOLERANCE, "F16": reference.TOLERANCE, "BF16": 0.05}

TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"]
# These share their cases, as tests/backend tries each one alone.
LOW_BIT_TYPES = [kind.name for kind in BLOCK_TYPES if kind.name not in TYPES]
# The matrices take a case's types in turn.
CASES = {name: (WIDE, [name]) for name in TYPES} | {
    "mixed": (WIDE, TYPES),
    "ragged": (RAGGED, ["Q8_0", "Q4_0", "Q5_0", "Q4_1", "Q5_1", "IQ4_NL", "MXFP4"]),
    "low-bit": (WIDE, LOW_BIT_TYPES),
    "low-bit-reversed": (WIDE, LOW_BIT_TYPES[::-1]),
}


def tolerance_for(scorer, case):
    """The scalar back end rounds no activations."""
    return reference.TOLERANCE if scorer.backend == "scalar" else FLOAT_TOLERANCES.get(case, TOLERANCE)


def retyped_tensors(model, type_names):
    random = np.random.default_rng(0)
    types = itertools.cycle(TensorType[name] for name in type_names)
    for name, values in named_weights(model).items():
        shape = tuple(values.shape)
        kind = TensorType.F32 if stays_float(name, values) else next(types)
        spread = float(values.std())
        stored = random_blocks(random, shape, kind, spread) if kind in BLOCK_TYPES else encode(values, kind)
        yield Tensor(name, shape, kind, stored.copy)


def reference_for(model, path):
    """Gives the model the file's weights, and returns tokens and their log-probabilities."""
    weights = named_weights(model)
    for tensor in gguf.GGUFReader(path).tensors:
        weights.pop(tensor.name).copy_(torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type)))
    assert not weights
    tokens = reference.decisive_tokens(model, MARGIN)
    return tokens, reference.logprobs(model, tokens)


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    @functools.cache
    def make(case):
        recipe, type_names = CASES[case]
        model = build(recipe)
        path = tmp_path_factory.mktemp("typed") / f"{case}.gguf"
        tensors = list(retyped_tensors(model, type_names))
        assert {tensor.type.name for tensor in tensors} >= set(type_names)
        write_gguf(path, metadata(model), tensors)
        return path, *reference_for(model, path)

    return make


@pytest.mark.parametrize("case", CASES)
def test_gguf_type_agrees_with_transformers(scorer, typed, case):
    path, tokens, expected = typed(case)
    scorer.check([path], tokens, expected, tolerance_for(scorer, case))


@pytest.fixture(scope="module", params=["F16", "BF16"])
def half_folder(request, tmp_path_factory):
    """A folder in which every tensor is of the type, norms and routers too."""
    model = build(QWEN3_MOE)
    for parameter in model.parameters():
        parameter.data = parameter.data.to({"F16": torch.float16, "BF16": torch.bfloat16}[request.param])
    folder = save_folder(model, tmp_path_factory.mktemp("half") / request.param)
    tokens = reference.decisive_tokens(model.float(), MARGIN / 2)
    return folder, tokens, reference.logprobs(model, tokens), request.param


def test_safetensors_type_agrees_with_transformers(scorer, half_folder):
    folder, tokens, expected, case = half_folder
    scorer.check([folder], tokens, expected, tolerance_for(scorer, case))


@pytest.fixture(scope="module")
def quantised_by_llama_cpp(llama_tool, tmp_path_factory):
    tool = llama_tool("llama-quantize")
    folder = tmp_path_factory.mktemp("quantised")
    model = build(WIDE)
    path = folder / "Q4_K_M.gguf"
    subprocess.run([tool, save_gguf(model, folder / "F32.gguf"), path, "Q4_K_M", "1"], capture_output=True, check=True)
    return path, *reference_for(model, path)


def test_file_from_llama_quantize_agrees_with_transformers(scorer, quantised_by_llama_cpp):
    path, tokens, expected = quantised_by_llama_cpp
    scorer.check([path], tokens, expected, tolerance_for(scorer, "Q4_K_M"))

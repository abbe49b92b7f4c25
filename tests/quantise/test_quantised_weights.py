"""What `sluice quantize` writes, as the gguf package and llama.cpp read it, and against llama-quantize's."""

import copy
import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as TensorType
from safetensors.torch import load_file

from bench.gguf_export import model_tensors, named_weights
from bench.gguf_file import Tensor, write_gguf
from format.packed_folders import FORMS, named, write_folder
from model import reference, tiny_models
from quantise.files import floats_of, keys_of, llama_logprobs, relative_error, run, tensors_of

KINDS = ["Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"]
# The mean error of a log-probability that 8-bit activations may cause.
DRIFT = 0.04


def with_extras(wide, path, keys=None, tensors=(), **options):
    metadata = tiny_models.metadata(wide.model) | (keys or {})
    return write_gguf(path, metadata, [*model_tensors(wide.model), *tensors], **options)[-1]


def plain(name, values, kind=TensorType.F32):
    return Tensor(name, values.shape, kind, values.copy)


@pytest.fixture
def check_answers(sluice, llama_tool, wide):
    """Holds both programs to transformers, which is given the weights that the gguf package reads from the file."""

    def check(path):
        model, written = copy.deepcopy(wide.model), tensors_of(path)
        for name, values in named_weights(model).items():
            values.copy_(torch.from_numpy(floats_of(written[name])).reshape(values.shape))
        tokens, theirs = llama_logprobs(llama_tool("llama-perplexity"), path)
        ours = json.loads(sluice("score", path, "-", "--ids", "--json", stdin=json.dumps(tokens)).stdout)["logprobs"]
        expected = reference.logprobs(model, tokens)
        assert np.abs(ours - expected).mean() < DRIFT
        assert np.abs(theirs - expected[-len(theirs) :]).mean() < DRIFT

    return check


@pytest.mark.parametrize("kind", KINDS)
def test_llama_cpp_and_sluice_both_agree_with_transformers(check_answers, quantize, wide, tmp_path, kind):
    ours = quantize(wide.folder, tmp_path / "ours.gguf", kind)
    assert keys_of(ours)["general.file_type"][1] == gguf.LlamaFileType[f"MOSTLY_{kind}"]
    check_answers(ours)


@pytest.mark.parametrize("kind", KINDS)
def test_file_is_about_as_large_as_llama_quantizes_and_no_further_off(llama_tool, quantize, wide, tmp_path, kind):
    ours = quantize(wide.gguf, tmp_path / "ours.gguf", kind)
    run(llama_tool("llama-quantize"), wide.gguf, tmp_path / "theirs.gguf", kind, 1)
    assert ours.stat().st_size == pytest.approx((tmp_path / "theirs.gguf").stat().st_size, rel=0.03)

    exact, mine, theirs = map(tensors_of, (wide.gguf, ours, tmp_path / "theirs.gguf"))
    floats = [{name for name in made if made[name].tensor_type == TensorType.F32} for made in (mine, theirs)]
    assert floats[0] == floats[1]
    alike = [name for name in exact if mine[name].tensor_type == theirs[name].tensor_type and name not in floats[0]]
    assert len(alike) > 10
    for name in alike:
        assert relative_error(mine[name], exact[name]) < 1.005 * relative_error(theirs[name], exact[name]), name


@pytest.mark.parametrize(
    ("kind", "columns", "expected"),
    [("Q4_K_M", 96, "Q5_0"), ("Q5_K_M", 288, "Q5_1"), ("Q6_K", 32, "Q8_0"), ("Q4_K_M", 48, "F16")],
)
def test_row_that_fits_no_k_block_gets_a_type_that_it_fits(quantize, wide, tmp_path, kind, columns, expected):
    values = np.random.default_rng(0).standard_normal((3, 131, columns), np.float32)
    source = with_extras(wide, tmp_path / "source.gguf", tensors=[plain("odd.weight", values)])
    written = tensors_of(quantize(source, tmp_path / "ours.gguf", kind))["odd.weight"]
    assert written.tensor_type.name == expected
    rounded = gguf.dequantize(gguf.quantize(values, written.tensor_type), written.tensor_type)
    assert np.linalg.norm(floats_of(written) - values.ravel()) < 1.01 * np.linalg.norm(rounded - values)


def test_split_gguf_keeps_its_keys_in_their_types_and_tensors_that_sluice_does_not_run(quantize, wide, tmp_path):
    random = np.random.default_rng(0)
    table = random.integers(1 << 30, size=(267, 4), dtype=np.int32)
    extras = [
        plain("blk.4.nextn.eh_proj.weight", random.standard_normal((256, 512), np.float32)),
        plain("blk.4.ssm_conv1d.weight", random.standard_normal((256, 256), np.float32)),
        plain("blk.4.ffn_up_exps.bias", random.standard_normal((256, 256), np.float32)),
        plain("blk.4.table.weight", table, TensorType.I32),
    ]
    keys = {"general.name": "Modèle", "own.flags": [True, False], "general.file_type": 0}
    whole = with_extras(wide, tmp_path / "whole.gguf", keys, extras)
    last_part = with_extras(wide, tmp_path / "split.gguf", keys, extras, tensors_per_part=20)
    ours = quantize(last_part, tmp_path / "ours.gguf")

    counts = [gguf.GGUFValueType.UINT32]
    renewed = {"general.file_type": (counts, 15), "general.quantization_version": (counts, 2)}
    assert keys_of(ours) == keys_of(whole) | renewed
    mine, exact = tensors_of(ours), tensors_of(whole)
    assert [(name, list(mine[name].shape)) for name in mine] == [(name, list(exact[name].shape)) for name in exact]
    assert [mine[extra.name].tensor_type.name for extra in extras] == ["Q4_K", "F32", "F32", "I32"]
    assert np.array_equal(mine["blk.4.table.weight"].data, table)
    assert relative_error(mine[extras[0].name], exact[extras[0].name]) < 0.08


def test_quantised_source_is_rounded_again_only_where_that_saves_room(sluice, quantize, wide, tmp_path):
    source = quantize(wide.gguf, tmp_path / "source.gguf", "Q5_K_M")
    assert "already quantised" in sluice("quantize", source, tmp_path / "smaller.gguf").stderr
    before, smaller = tensors_of(source), tensors_of(tmp_path / "smaller.gguf")
    name = "blk.1.ffn_up_exps.weight"
    assert smaller[name].tensor_type == TensorType.Q4_K
    assert relative_error(smaller[name], before[name]) < 0.08
    larger = tensors_of(quantize(source, tmp_path / "larger.gguf", "Q8_0"))
    assert all(np.array_equal(larger[name].data, before[name].data) for name in before)
    assert keys_of(tmp_path / "larger.gguf")["general.file_type"] == keys_of(source)["general.file_type"]


@pytest.mark.parametrize(
    ("form", "expected", "error"),
    [("block_fp8", "Q4_K", 0.08), ("nvfp4", "Q4_K", 0.08), ("mxfp4", "MXFP4", 0), ("int4", "Q4_0", 0)],
)
def test_packed_experts_are_kept_exactly_where_gguf_has_their_form(
    check_answers, quantize, wide, tmp_path, form, expected, error
):
    tensors, floats = load_file(wide.folder / "model.safetensors"), {}
    for name in [name for name in tensors if ".experts." in name]:
        packed, floats[name] = FORMS[form].pack(tensors.pop(name))
        tensors |= named(name, packed)
    config = json.loads((wide.folder / "config.json").read_text()) | {"quantization_config": FORMS[form].config}
    shutil.copy(wide.folder / "tokenizer.json", write_folder(tmp_path, config, tensors))
    ours = quantize(tmp_path, tmp_path / "ours.gguf")

    written = tensors_of(ours)["blk.1.ffn_up_exps.weight"]
    exact = np.stack([floats[f"model.layers.1.mlp.experts.{expert}.up_proj.weight"] for expert in range(5)]).ravel()
    assert written.tensor_type.name == expected
    assert np.linalg.norm(floats_of(written) - exact) <= error * np.linalg.norm(exact)
    check_answers(ours)


def test_bytes_do_not_depend_on_threads_or_memory(quantize, wide, tmp_path):
    choices = [["--threads", 1], ["--threads", 3], ["--threads", 64, "--memory", "1G"]]
    assert len({quantize(wide.folder, tmp_path / "ours.gguf", "Q4_K_M", *flags).read_bytes() for flags in choices}) == 1

"""The benchmark measures what it says: its stand-in models, its traces and its arithmetic."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as TensorType

from bench import models
from bench.engines import Sluice, Trial
from bench.gguf_export import model_tensors, named_weights
from bench.gguf_file import Tensor, write_gguf
from bench.process import BenchError
from bench.random_blocks import BLOCK_TYPES, random_blocks
from bench.server import Answer
from bench.serving import decode_rate, request_rate
from bench.traces import Trace, filled_up, read_trace, read_traces
from bench.workloads import Turns
from model import reference
from model.tiny_models import QWEN3_MOE, build, metadata

ROUTE_TABLE = """# model=x.gguf n_layer=2 n_expert=16 n_expert_used=2
# layer=0 expert_bytes=100 dense_bytes=7
# layer=1 expert_bytes=120 dense_bytes=7
turn,phase,step,layer,slot,expert
0,0,0,0,0,15
0,1,1,0,0,3
0,1,1,0,1,1
0,1,1,1,0,4
0,1,2,0,0,5
0,1,2,1,0,9
"""


def decoded(recipe, path):
    model = build(recipe)
    weights = named_weights(model)
    for tensor in gguf.GGUFReader(path).tensors:
        weights[tensor.name].copy_(torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type)))
    return model


@pytest.mark.parametrize("kind", [TensorType.Q4_K, TensorType.Q6_K], ids=lambda kind: kind.name)
def test_wide_model_gives_the_small_ones_answers(tmp_path, kind):
    recipe = QWEN3_MOE.varied(hidden_size=256, moe_intermediate_size=256, num_experts=3, num_hidden_layers=1)
    model, random = build(recipe), np.random.default_rng(0)
    tensors = [
        Tensor(t.name, t.shape, kind, random_blocks(random, t.shape, kind, 1 / 16).copy) if "_exps" in t.name else t
        for t in model_tensors(model)
    ]
    [small] = write_gguf(tmp_path / "small.gguf", metadata(model), tensors)
    models.make_wide(tmp_path / "wide.gguf", small, times=3)

    wide = decoded(recipe.varied(moe_intermediate_size=768), tmp_path / "wide.gguf")
    tokens = list(range(40))
    expected = reference.logprobs(decoded(recipe, small), tokens)
    reference.assert_close(reference.logprobs(wide, tokens), expected, 1e-4, "wide")


def test_shape_model_is_as_large_as_the_published_qwen3_30b():
    tensors = [Tensor(name, shape, kind, None) for name, shape, kind, _ in models.shape_outline(models.SHAPE_LAYERS)]
    assert sum(np.prod(tensor.shape) for tensor in tensors) == pytest.approx(30.53e9, rel=1e-3)
    assert sum(tensor.size_bytes for tensor in tensors) == pytest.approx(18.55e9, rel=1e-3)


@pytest.mark.parametrize("kind", BLOCK_TYPES, ids=lambda kind: kind.name)
def test_random_blocks_have_the_spread_asked_for(kind):
    values = gguf.dequantize(random_blocks(np.random.default_rng(0), (3, 64, 512), kind, 0.02), kind)
    assert values.shape == (3, 64, 512)
    assert (values.mean(), values.std()) == pytest.approx((0, 0.02), abs=0.002)


def test_route_table_keeps_its_decoded_tokens_alone(tmp_path):
    path = tmp_path / "x.route.csv.gz"
    path.write_bytes(gzip.compress(ROUTE_TABLE.encode()))
    trace = read_trace(path)
    assert (trace.experts, trace.text()) == (16, "100 120\n0 3 1\n1 4\n\n0 5\n1 9\n\n")


def test_published_traces_have_their_stated_sizes(corpus):
    sizes = [(len(trace.expert_bytes), trace.experts, len(trace.tokens)) for trace in read_traces(corpus / "traces")]
    assert sorted(sizes) == [(16, 64, 299), (26, 256, 300), (36, 128, 64), (48, 128, 128)]


def simulated_hit_rate(build_dir, folder, trace, *flags):
    (folder / "trace").write_text(trace.text())
    return Sluice(build_dir, None).hit_rates(folder / "trace", trace.experts, *flags)["ours"]["hit_rate"]


def test_filled_cache_starts_with_as_many_experts_from_each_layer(build_dir, tmp_path):
    trace = Trace("", 4, [10, 10], [[[0, 1], [0, 3]]])
    rates = [simulated_hit_rate(build_dir, tmp_path, trace, "--bytes", 40, "--filled", filled) for filled in (0, 1)]
    assert rates == [0, 0.75]


def test_filling_up_keeps_a_traces_own_experts_and_adds_distinct_ones():
    trace = Trace("", 9, [1, 1], [[[token % 9, (token + 4) % 9], [3, 2]] for token in range(50)])
    filled = filled_up(trace, 5)
    assert filled == filled_up(trace, 5) != filled_up(trace, 5, seed=1)
    assert [[experts[:2] for experts in token] for token in filled.tokens] == trace.tokens
    assert all(len(experts) == len(set(experts) & set(range(9))) == 5 for token in filled.tokens for experts in token)


@pytest.mark.parametrize("share", [0.125, 0.4])
def test_filling_up_does_not_flatter_a_cache(build_dir, corpus, tmp_path, share):
    """The real fifth and sixth experts are hit more often than those drawn in their place."""
    real = read_trace(corpus / "traces/qwen.route.csv.gz")
    best_four = replace(real, tokens=[[experts[:4] for experts in token] for token in real.tokens])
    rates = [
        simulated_hit_rate(build_dir, tmp_path, trace, "--share", share, "--filled", 1)
        for trace in (real, filled_up(best_four, 6), filled_up(real, 8))
    ]
    print(rates)
    assert rates[0] > max(rates[1:])


@pytest.mark.parametrize("text", ["", "not JSON", json.dumps({"tok": 1}), json.dumps({"layers": 3})])
def test_file_that_is_no_trace_is_refused_by_name(tmp_path, text):
    (tmp_path / "bad.jsonl").write_text(text)
    with pytest.raises(BenchError, match="bad.jsonl"):
        read_traces(tmp_path)


def test_ratio_is_of_medians_and_takes_the_peers_better_setting():
    def peer_turns(*speeds):
        return [{"decode": {"tokens": 8, "tokens_per_s": speed}} for speed in speeds]

    ours = [{"decode_tokens_per_s": speed} for speed in (90, 10, 30)]
    turns = Turns(Trial(Path(), 0, 8, 1), ours, {True: peer_turns(1, 99, 2), False: peer_turns(21, 20, 5)})
    row = turns.row("decode")
    assert (row["ratio"], row["peer_flash_attention"]) == (1.5, False)


def test_streams_decode_rate_counts_only_the_time_when_all_run():
    def answer(*times_s):
        chunk = {"choices": [{"text": "a", "logprobs": {"tokens": ["a"]}}], "profile": {"completion_tokens": 5}}
        return Answer(0, [(at_s, chunk) for at_s in times_s])

    early, late = answer(1, 2, 4, 5, 6), answer(4, 5, 6, 6.5, 8)
    late.chunks.insert(1, (4.5, {"choices": [{"text": "", "logprobs": None}]}))
    assert decode_rate([early, late]) == 2
    assert request_rate([early, late]) == 10 / 8
    with pytest.raises(BenchError, match="ended before another began"):
        decode_rate([early, answer(7, 8)])

"""Models in quantised safetensors score as transformers scores the floats that the formats' makers read from them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import transformers
from safetensors.torch import load_file, save_file

from format.packed_folders import FORMS, named, write_folder
from model import reference
from model.tiny_models import QWEN3_MOE, build, save_folder

MIB = 2**20
TOKENS = list(range(40, 52))
# Every expert is chosen, so that no rounding can change the routing. Together they outgrow the smallest cache.
RECIPE = QWEN3_MOE.varied(hidden_size=256, moe_intermediate_size=256, num_experts=16, num_experts_per_tok=16)
# A matrix takes the form of the first word that is in its name.
MIXES = {
    "fp8": {"proj": "block_fp8"},
    "nvfp4_and_fp8": {"experts": "modelopt_nvfp4", "self_attn": "channel_fp8", "lm_head": "nvfp4"},
    "mxfp4_and_integers": {"gate_proj": "deepseek_fp4", "up_proj": "int4", "down_proj": "int4_asymmetric"},
}


def quantise_folder(folder, mix):
    """Rewrites its weights, and returns the model that transformers makes of their floats."""
    weights = folder / "model.safetensors"
    floats, packed = load_file(weights), {}
    for name, weight in floats.items():
        form = next((form for word, form in mix.items() if word in name and weight.ndim == 2), None)
        tensors, floats[name] = FORMS[form].pack(weight) if form else ({"": weight}, weight)
        packed |= named(name, tensors)
    save_file(floats, folder / "floats")
    (folder / "floats").replace(weights)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    weights.unlink()
    write_folder(folder, json.loads((folder / "config.json").read_text()), packed)
    return model


@pytest.fixture(scope="module", params=MIXES)
def case(request, tmp_path_factory):
    folder = save_folder(build(RECIPE), tmp_path_factory.mktemp(request.param))
    model = quantise_folder(folder, MIXES[request.param])
    return SimpleNamespace(folder=folder, expected=reference.logprobs(model, TOKENS))


@pytest.mark.parametrize(("backend", "tolerance"), [("scalar", 0.02), ("avx2", 0.1), ("cuda", 0.1)])
def test_quantised_folder_scores_as_its_floats_do(scorer_for, case, backend, tolerance):
    mean_errors = scorer_for(backend).check([case.folder], TOKENS, case.expected, tolerance)
    assert max(mean_errors) < 0.03


def test_streaming_quantised_experts_changes_nothing(sluice, case):
    def run(command, *flags, **options):
        common = ["--json", "--device", "cpu", "--threads", 2, "--context", 64, "--chunk", 8]
        return json.loads(sluice(command, case.folder, *flags, *common, **options).stdout)

    plan = run("plan")
    tight = ["--memory", plan["minimum_memory_bytes"] + MIB // 2]
    assert run("bench", "--prompt", 0, "--generate", 4, *tight)["decode"]["disk_bytes"] > 2 * plan["expert_bytes"]
    whole, streamed = (run("score", "-", "--ids", *flags, stdin=json.dumps(TOKENS)) for flags in ([], tight))
    np.testing.assert_array_equal(streamed["logprobs"], whole["logprobs"])

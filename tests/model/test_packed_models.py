"""Models in quantised safetensors score as transformers scores the floats that the formats' makers read from them."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import transformers
from safetensors.torch import load_file, save_file

from format.packed_folders import FORMS, named, write_folder
from model import reference
from model.placements import assert_close_in_every_placement
from model.tiny_models import QWEN3_MOE, RECIPES, build, save_folder

MIB = 2**20
TOKENS = list(range(40, 52))
# Every expert is chosen, so that no rounding can change the routing. Together they outgrow the smallest cache.
RECIPE = QWEN3_MOE.varied(hidden_size=256, moe_intermediate_size=192, num_experts=16, num_experts_per_tok=16)
ONE_OF_EACH_FAMILY = list({recipe.model_type: name for name, recipe in RECIPES.items() if recipe.export}.values())
# A matrix takes the form of the first word that is in its name.
MIXES = {
    "fp8": {"proj": "block_fp8"},
    "nvfp4_and_fp8": {"experts": "modelopt_nvfp4", "self_attn": "channel_fp8", "lm_head": "nvfp4"},
    "mxfp4_and_integers": {"gate_proj": "deepseek_fp4", "up_proj": "int4", "down_proj": "int4_asymmetric"},
}


def quantise(model, root, form_of):
    """Saves a quantised folder, and one with its floats. `form_of` gives a matrix's form, or None for no change."""
    plain = save_folder(model, root / "plain")
    floats, packed = load_file(plain / "model.safetensors"), {}
    for name, weight in floats.items():
        form = form_of(name, weight) if weight.ndim == 2 and name.endswith(".weight") else None
        tensors, floats[name] = FORMS[form].pack(weight) if form else ({"": weight}, weight)
        packed |= named(name, tensors)
    for name in ("packed", "floats"):
        shutil.copytree(plain, root / name, ignore=shutil.ignore_patterns("*.safetensors"))
    save_file(floats, root / "floats/model.safetensors")
    return write_folder(root / "packed", json.loads((plain / "config.json").read_text()), packed), root / "floats"


@pytest.fixture(scope="module", params=MIXES)
def case(request, tmp_path_factory):
    def form_of(name, _):
        return next((form for word, form in MIXES[request.param].items() if word in name), None)

    packed, floats = quantise(build(RECIPE), tmp_path_factory.mktemp(request.param), form_of)
    model = transformers.AutoModelForCausalLM.from_pretrained(floats)
    return SimpleNamespace(folder=packed, expected=reference.logprobs(model, TOKENS))


@pytest.mark.parametrize("backend", ["avx2", "cuda"])
def test_quantised_folder_scores_as_its_floats_do(scorer_for, case, backend):
    mean_errors = scorer_for(backend).check([case.folder], TOKENS, case.expected, 0.1)
    assert max(mean_errors) < 0.03


@pytest.mark.parametrize(("gpu", "tolerance"), [("stand-in", reference.MEAN_TOLERANCE), ("cuda", 0.1)])
def test_quantised_folder_scores_so_in_every_placement(build_dir, scorer_for, case, gpu, tolerance):
    if gpu == "cuda":
        scorer_for("cuda")
    assert_close_in_every_placement(build_dir, gpu, case.folder, TOKENS, case.expected, tolerance)


@pytest.mark.parametrize("name", ["gpt_oss", "llama4"])
def test_transposed_experts_agree_with_transformers_in_every_placement(build_dir, tiny, name):
    case = tiny(name)
    assert_close_in_every_placement(
        build_dir, "stand-in", case.folder, case.tokens[:40], case.expected[:39], reference.TOLERANCE
    )


@pytest.mark.parametrize("name", ONE_OF_EACH_FAMILY)
def test_every_family_rearranges_quantised_matrices_as_it_does_floats(scorer_for, tmp_path, name):
    def form_of(_, weight):
        return "int4" if weight.shape[1] % 32 == 0 else "channel_fp8"

    packed, floats = quantise(build(RECIPES[name]), tmp_path, form_of)
    actual, expected = scorer_for("scalar").each(TOKENS, [(packed,), (floats,)])
    reference.assert_close(actual, expected, reference.TOLERANCE, name)


def test_streaming_quantised_experts_changes_nothing(sluice, case):
    def run(command, *flags, **options):
        common = ["--json", "--device", "cpu", "--threads", 2, "--context", 64, "--chunk", 8]
        return json.loads(sluice(command, case.folder, *flags, *common, **options).stdout)

    plan = run("plan")
    tight = ["--memory", plan["minimum_memory_bytes"] + MIB // 2]
    assert run("bench", "--prompt", 0, "--generate", 4, *tight)["decode"]["disk_bytes"] > 2 * plan["expert_bytes"]
    whole, streamed = (run("score", "-", "--ids", *flags, stdin=json.dumps(TOKENS)) for flags in ([], tight))
    np.testing.assert_array_equal(streamed["logprobs"], whole["logprobs"])

"""`sluice plan`, on models and on bare configs."""

import json

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def plan(sluice, model, *flags):
    return json.loads(sluice("plan", model, "--json", "--device", "cpu", *flags).stdout)


@pytest.mark.parametrize(
    ("name", "active_billions"),
    [("Qwen--Qwen3-30B-A3B", 3.3), ("Qwen--Qwen3-235B-A22B", 22), ("mistralai--Mixtral-8x7B-v0.1", 12.9)],
)
def test_bare_config_gives_the_parameters_that_transformers_counts(sluice, corpus, name, active_billions):
    path = corpus / "configs" / f"{name}.json"
    config = transformers.AutoConfig.for_model(**json.loads(path.read_text()))
    with torch.device("meta"):
        expected = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    answer = plan(sluice, path)
    assert (answer["architecture"], answer["parameters"]) == (config.model_type, expected)
    assert answer["active_parameters"] / 1e9 == pytest.approx(active_billions, rel=0.02)


def test_every_public_config_is_planned_or_refused_by_name(sluice, corpus):
    for path in (corpus / "configs").glob("*.json"):
        result = sluice("plan", path, "--device", "cpu", "--memory", "200M", check=False)
        assert result.returncode == 0 or "qwen3_moe" in result.stderr or "fp8" in result.stderr.lower(), result.stderr


def test_stated_minimum_runs_and_less_is_refused(sluice, hungry):
    least = plan(sluice, hungry)["minimum_memory_bytes"]
    flags = ["run", hungry, "Hello", "--max-tokens", 2, "--device", "cpu", "--memory"]
    sluice(*flags, least)
    refused = sluice(*flags, least - 1, check=False)
    assert refused.returncode == 1 and f"needs at least {least // 2**20} MiB" in refused.stderr
    assert plan(sluice, hungry, "--memory", least - 1)["refusal"] in refused.stderr


def test_config_without_weights_cannot_run(sluice, chatty, tmp_path):
    (tmp_path / "config.json").write_bytes((chatty / "config.json").read_bytes())
    assert plan(sluice, tmp_path)["parameters"] == plan(sluice, chatty)["parameters"]
    assert "no weights" in sluice("score", tmp_path, "-", "--ids", stdin="[1, 2]", check=False).stderr

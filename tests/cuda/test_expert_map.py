"""/experts on a GPU, where routing is downloaded between steps, against the CPU, which sees it as it goes."""

import pytest

from bench import models
from server.running import Server

LAYERS, CHOSEN = 4, 8


@pytest.fixture(scope="module")
def servers(build_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "shape.gguf"
    models.make_shape(path, layers=LAYERS)

    def start(device):
        flags = ["--device", device, "--context", 1024, "--prefix-cache", "off"]
        return Server([build_dir / "sluice", "serve", path], tmp_path_factory.mktemp(device), *flags)

    with start("cuda") as gpu, start("cpu") as cpu:
        yield gpu, cpu
    path.unlink()


def experts_after(server, prompt_tokens, max_tokens, answers):
    """The bias makes every device, and every answer, go through the same tokens."""
    request = {"prompt": list(range(500, 500 + prompt_tokens)), "max_tokens": max_tokens, "n": answers}
    reply = server.post("/v1/completions", request | {"temperature": 0, "logit_bias": {1000 + max_tokens: 100}})
    assert reply.status == 200, reply.text
    return server.get("/experts").json()


# A prefill alone; replayed steps; a batch; and decode after a prefill too long for its routing to be kept.
@pytest.mark.parametrize("work", [(20, 1, 1), (5, 40, 1), (5, 41, 3), (400, 3, 1)])
def test_picks_are_those_of_the_cpu(servers, work):
    on_gpu, on_cpu = (experts_after(server, *work) for server in servers)
    assert len(on_gpu["layers"]) == LAYERS
    for layer, expected in zip(on_gpu["layers"], on_cpu["layers"], strict=True):
        assert layer["tiers"] == "g" * models.EXPERTS
        assert len(set(layer["picks"])) == CHOSEN
        # Rounding may swap experts that the router finds nearly as good. By chance, half of one would agree.
        assert len(set(layer["picks"]) & set(expected["picks"])) >= CHOSEN - 2
        assert sum(layer["heat"]) == pytest.approx(CHOSEN, abs=0.1)


def test_memory_and_advice_are_the_gpus(servers):
    experts = experts_after(servers[0], 5, 64, 1)
    assert experts["hit_rate"] is None
    assert min(experts["memory"].values()) > 0 and sum(experts["memory"].values()) <= experts["budget_bytes"]
    advice = servers[0].get("/profile").json()["advice"]
    assert "on the GPU" in advice["text"] and advice["points"][0]["tokens_per_s"] > 0

"""The right answers: log-probabilities from transformers, on tokens whose routing no rounding can change."""

from typing import Any

import numpy as np
import torch

# Two whole pages of attention memory and part of a third.
TOKEN_COUNT = 150
# The largest error allowed in one log-probability of an F32 model. Keys and values are rounded to half precision.
TOLERANCE = 0.02
# And on average, with the float32 arithmetic of the scalar kernels.
MEAN_TOLERANCE = 0.002
# How far, in router logits, the last chosen expert leads the first one left out.
ROUTER_MARGIN = 0.02


@torch.inference_mode()
def all_logprobs(model: Any, tokens: list[int]) -> torch.Tensor:
    """[tokens, vocabulary]"""
    return model(torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)


def logprobs(model: Any, tokens: list[int]) -> np.ndarray:
    """As `sluice score` gives them: entry i is that of tokens[i + 1]."""
    return all_logprobs(model, tokens[:-1])[range(len(tokens) - 1), tokens[1:]].double().numpy()


def routers(model: Any) -> list[Any]:
    return [module for name, module in model.named_modules() if name.endswith((".gate", ".router"))]


def router_margins(model: Any, tokens: list[int]) -> np.ndarray:
    """For each token, the narrowest margin by which any layer chose its experts."""
    margins = [torch.full([len(tokens)], torch.inf)]
    chosen = model.config.num_experts_per_tok

    def record(router: Any, inputs: tuple[torch.Tensor]) -> None:
        logits = inputs[0].reshape(len(tokens), -1) @ next(router.parameters()).T
        best = logits.topk(chosen + 1).values
        margins.append(best[:, -2] - best[:, -1])

    hooks = [router.register_forward_pre_hook(record) for router in routers(model)]
    all_logprobs(model, tokens)
    for hook in hooks:
        hook.remove()
    return torch.stack(margins).amin(0).numpy()


class ChoiceMargins(torch.overrides.TorchFunctionMode):
    """Watches every top-k, of routers, groups and indexers alike, for how narrowly each token's choices were made."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.margins = torch.full([tokens], torch.inf)

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if getattr(function, "__name__", "") == "topk":
            scores, chosen = arguments[0], arguments[1] if len(arguments) > 1 else options["k"]
            if chosen < scores.shape[-1]:
                best = scores.topk(chosen + 1).values
                gaps = (best[..., -2] - best[..., -1]).nan_to_num(torch.inf)
                self.margins = self.margins.minimum(gaps.reshape(len(self.margins), -1).amin(1))
        return function(*arguments, **options)


def near_ties(model: Any, tokens: list[int], margin: float) -> np.ndarray:
    if hasattr(model, "recipe") and model.recipe.export:
        with ChoiceMargins(len(tokens)) as watch:
            all_logprobs(model, tokens)
        return watch.margins.numpy() < model.recipe.margin * margin / ROUTER_MARGIN
    return router_margins(model, tokens) < margin if routers(model) else np.zeros(len(tokens), bool)


def decisive_tokens(model: Any, margin: float = ROUTER_MARGIN, start: list[int] | None = None) -> list[int]:
    """Random tokens, redrawn until no router is near a tie.

    Near a tie, rounding may rightly pick the other expert, and the answer then differs by more than many faults would
    make it. Without ties, every single token can be held to a tight bound. `start`, an earlier result, spares the
    search for as long as it still holds.
    """
    random = np.random.default_rng(0)
    tokens = random.integers(model.config.vocab_size, size=TOKEN_COUNT)
    if start and len(start) == TOKEN_COUNT:
        tokens = np.array(start) % model.config.vocab_size
    # A token's routing depends on no later one, so the settled prefix only grows.
    while (close := near_ties(model, tokens.tolist(), margin)).any():
        tokens[close] = random.integers(model.config.vocab_size, size=close.sum())
    return tokens.tolist()


def assert_close(actual: np.ndarray, expected: np.ndarray, tolerance: float, what: str) -> None:
    assert actual.shape == expected.shape, what
    errors = np.abs(actual - expected)
    wrong = np.flatnonzero(~(errors <= tolerance))
    assert wrong.size == 0, (
        f"{what}: {wrong.size} of {errors.size} log-probabilities are off by more than {tolerance}, first at position "
        f"{wrong[0]}; largest error {errors.max():.4f}, median {np.median(errors):.4f}"
    )
    print(f"{what}: largest error {errors.max():.5f}, mean {errors.mean():.5f}")

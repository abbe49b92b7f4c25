"""Tiny models with a prediction head, saved under its published names, and what that head should guess.

transformers runs no such head. It is put together here from a model of one layer and the wiring that vLLM has.
"""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from bench.gguf_file import write_gguf
from model import tiny_models
from model.recipe import Recipe

# By GGUF's name: that in DeepSeek's and GLM's extra layer, and that under Qwen's "mtp.".
OWN_TENSORS = {
    "eh_proj": ("eh_proj", "fc"),
    "enorm": ("enorm", "pre_fc_norm_embedding"),
    "hnorm": ("hnorm", "pre_fc_norm_hidden"),
    "shared_head_norm": ("shared_head.norm", "norm"),
}


class Predicting:
    """A recipe's model, whose head is the last layer of the same recipe with one more."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.is_qwen = recipe.model_type.startswith("qwen")
        self.model = tiny_models.build(recipe)
        self.layers = self.model.config.num_hidden_layers
        longer: dict[str, Any] = {"num_hidden_layers": self.layers + 1}
        alone: dict[str, Any] = {"num_hidden_layers": 1, "first_k_dense_replace": 0}
        if self.is_qwen:
            longer["layer_types"] = [*self.model.config.layer_types, "full_attention"]
            alone["layer_types"] = ["full_attention"]
        self.longer = tiny_models.build(recipe.varied(**longer))
        self.head = tiny_models.build(recipe.varied(**alone)).model
        self.head.layers[0].load_state_dict(self.longer.model.layers[-1].state_dict())
        width = self.model.config.hidden_size
        self.own = {
            name: torch.tensor(
                tiny_models.random_weights(name, (width,) if "norm" in name else (width, 2 * width))
            ).float()
            for name in OWN_TENSORS
        }
        self.head.norm.weight.copy_(self.as_saved("shared_head_norm"))

    def as_saved(self, name: str) -> torch.Tensor:
        return self.own[name] - 1 if self.is_qwen and "norm" in name else self.own[name]

    def save_gguf(self, path: Path) -> Path:
        assert self.recipe.export
        settings, weights = self.recipe.export(self.longer)
        prefix = next(key for key in settings if key.endswith(".block_count")).removesuffix("block_count")
        settings |= {f"{prefix}block_count": self.layers + 1, f"{prefix}nextn_predict_layers": 1}
        weights = {name: values for name, values in weights.items() if not name.startswith(f"blk.{self.layers + 1}.")}
        weights |= {f"blk.{self.layers}.nextn.{name}.weight": values for name, values in self.own.items()}
        tensors = [tiny_models.exported_tensor(name, values) for name, values in weights.items()]
        return write_gguf(path, settings | tiny_models.tokenizer_metadata(tiny_models.tokenizer()), tensors)[0]

    def save_folder(self, folder: Path) -> Path:
        file = tiny_models.save_folder(self.longer, folder) / "model.safetensors"
        saved = safetensors.torch.load_file(file)
        tiny_models.save_folder(self.model, folder)
        marker = f"layers.{self.layers}."
        parent = "mtp." if self.is_qwen else f"model.{marker}"
        layer = "mtp.layers.0." if self.is_qwen else parent
        weights = {name: values for name, values in saved.items() if marker not in name}
        weights |= {layer + name.split(marker)[1]: values for name, values in saved.items() if marker in name}
        weights |= {f"{parent}{names[self.is_qwen]}.weight": self.as_saved(name) for name, names in OWN_TENSORS.items()}
        safetensors.torch.save_file(weights, file, {"format": "pt"})
        if not self.is_qwen:
            config = folder / "config.json"
            config.write_text(json.dumps(json.loads(config.read_text()) | {"num_nextn_predict_layers": 1}))
        return folder

    def last_state(self, tokens: list[int], hidden: torch.Tensor) -> torch.Tensor:
        """`hidden` is [tokens, width]: the state that each token was drawn from."""
        epsilon = self.model.config.rms_norm_eps
        parts = {"enorm": self.model.model.embed_tokens(torch.tensor(tokens)), "hnorm": hidden}
        normed = [torch.rms_norm(rows, rows.shape[-1:], self.own[name], epsilon) for name, rows in parts.items()]
        joined = torch.cat(normed, -1) @ self.own["eh_proj"].T
        return self.head(inputs_embeds=joined[None], use_cache=False).last_hidden_state[0]

    @torch.inference_mode()
    def guesses(self, tokens: list[int], positions: list[int]) -> list[list[int]]:
        """For each position, the two tokens that the head expects after it."""
        states = self.model.model(torch.tensor([tokens]), use_cache=False).last_hidden_state[0]
        hidden = torch.cat([torch.zeros_like(states[:1]), states[:-1]])
        own_states = self.last_state(tokens, hidden)
        found = []
        for at in positions:
            first = int(self.model.lm_head(own_states[at]).argmax())
            further = self.last_state([*tokens[: at + 1], first], torch.cat([hidden[: at + 1], own_states[at][None]]))
            found.append([first, int(self.model.lm_head(further[-1]).argmax())])
        return found

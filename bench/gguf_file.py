"""Writes GGUF files one tensor at a time, so that a file may be larger than memory."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

Metadata = dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # in values, outermost first
    type: TensorType
    contents: Callable[[], NDArray[Any]]  # the stored bytes, in any shape; called once, as they are written

    @property
    def size_bytes(self) -> int:
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // block_values * block_bytes


def settings(architecture: str, values: Mapping[str, Any]) -> Metadata:
    """Puts a model's settings under its architecture's prefix, leaving out those that are None."""
    named = {f"{architecture}.{key}": value for key, value in values.items() if value is not None}
    return {"general.architecture": architecture, **named}


def outlined(path: Path, metadata: Metadata, tensors: Sequence[Tensor], tensors_per_part: int = 0) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, metadata["general.architecture"], split_max_tensors=tensors_per_part)
    for key, value in metadata.items():
        if key != "general.architecture":
            # The package would store a count as signed, which llama.cpp refuses.
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
    for tensor in tensors:
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), tensor.size_bytes, tensor.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    return writer


def write_gguf(path: Path, metadata: Metadata, tensors: Sequence[Tensor], tensors_per_part: int = 0) -> list[Path]:
    """Returns the files written: `path` alone, or the numbered parts of a split file."""
    writer = outlined(path, metadata, tensors, tensors_per_part)
    parts = writer.format_shard_names(path)
    for tensor in tensors:
        writer.write_tensor_data(np.ascontiguousarray(tensor.contents()))
    writer.close()
    return parts


def write_sparse_gguf(path: Path, metadata: Metadata, tensors: Sequence[Tensor], fills: Callable[[str], bool]) -> None:
    """Leaves a hole for each tensor whose name `fills` turns down."""
    outlined(path, metadata, tensors).close()
    pad = partial(gguf.GGUFWriter.ggml_pad, n=gguf.GGUF_DEFAULT_ALIGNMENT)
    offset = pad(path.stat().st_size)
    with path.open("r+b") as file:
        for tensor in tensors:
            if fills(tensor.name):
                file.seek(offset)
                file.write(np.ascontiguousarray(tensor.contents()).data)
            offset += pad(tensor.size_bytes)
        file.truncate(offset)

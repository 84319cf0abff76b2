"""Writing a network in the formats that other programs read."""

import json
import logging
import os
import warnings
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from sumbound.errors import InputError, UnsupportedError
from sumbound.files import replacing
from sumbound.nets.graph import Graph


def write_safetensors(module: nn.Module, graph: Graph, path: str | os.PathLike[str]) -> None:
    """The module's state dict, with the graph's nodes as metadata."""
    tensors = {key: tensor.cpu().contiguous().clone() for key, tensor in module.state_dict().items()}
    content = safetensors.torch.save(tensors, {"format": "pt", "graph": json.dumps(graph.describe())})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_onnx(graph: Graph, path: str | os.PathLike[str]) -> None:
    """One float32 file, from `input` to `output`, for batches of any size."""
    example, batch = torch.zeros(2, *graph.input_shape), torch.export.Dim("batch")
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        # The exporter remarks on its own internals, which a user can do nothing about.
        logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph.module(),
                (example,),
                input_names=["input"],
                output_names=["output"],
                dynamic_shapes=({0: batch},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise UnsupportedError(f"PyTorch cannot export this network to ONNX: {cause}") from error
    finally:
        logger.setLevel(level)
    assert program
    with replacing(path) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())


def suffix_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".onnx", ".safetensors"):
        raise InputError("an export's name must end in .onnx or .safetensors", path)
    return suffix

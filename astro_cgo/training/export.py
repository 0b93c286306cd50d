"""A network to and from its ONNX file."""

import io
import json
import os
import warnings
from copy import deepcopy
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from .. import __version__
from ..detectors.networks.layout import FORMAT
from ..detectors.networks.model import METADATA, OUTPUTS, example_feed, parse_record, read_model
from ..errors import InputError
from .modules import Network

OPSET = 17
BRANCHES = {
    "backbone": {"planes": {2: "height", 3: "width"}, "colours": {2: "half_height", 3: "half_width"}, "conditions": {}},
    "heads": {"features": {0: "cells"}, "rows": {1: "boxes"}, "weights": {1: "boxes"}, "numbers": {0: "boxes"}},
}


def to_onnx(network: Network, record: dict[str, Any]) -> bytes:
    """Return the model file of a network, with a record of how it was made."""
    network, feed = deepcopy(network).cpu().to(memory_format=torch.contiguous_format), example_feed(64, 64, 2)
    graphs, inputs = {}, [helper.make_tensor_value_info("is_backbone", onnx.TensorProto.BOOL, [])]
    for branch, axes in BRANCHES.items():
        stream = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but keeps the weights' names
            torch.onnx.export(
                getattr(network, branch),
                tuple(torch.from_numpy(feed[name]) for name in axes),
                stream,  # type: ignore[arg-type]
                input_names=[*axes],
                dynamic_axes=axes,
                opset_version=OPSET,
                do_constant_folding=False,
                keep_initializers_as_inputs=True,
                dynamo=False,
            )
        graph = onnx.load_from_string(stream.getvalue()).graph
        inputs += [deepcopy(value) for value in graph.input if value.name in axes]
        del graph.input[:]
        graph = onnx.compose.add_prefix_graph(graph, f"{branch}.")
        for node in graph.node:
            node.input[:] = [
                name.removeprefix(f"{branch}.") if name.removeprefix(f"{branch}.") in axes else name
                for name in node.input
            ]
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
        graphs[branch] = graph
    choice = helper.make_node(
        "If", ["is_backbone"], OUTPUTS, then_branch=graphs["backbone"], else_branch=graphs["heads"]
    )
    outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None]) for name in OUTPUTS]
    model = helper.make_model(
        helper.make_graph([choice], "astro_cgo", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=8,
    )
    normalisation = {
        name.removeprefix("log_"): value.exp().flatten().tolist()
        for name, value in network.backbone.normalisation.state_dict().items()
    }
    record = {"format": FORMAT, "version": __version__, "normalisation": normalisation} | record
    helper.set_model_props(model, {METADATA: json.dumps(record)})
    return model.SerializeToString()


def from_onnx(path: str | os.PathLike) -> tuple[Network, dict[str, Any]]:
    """Return the network in a model file, and its record."""
    try:
        model = onnx.load_from_string(read_model(path))
    except DecodeError as error:
        raise InputError(f"{path} is not an ONNX model, or it is damaged") from error
    record = parse_record({item.key: item.value for item in model.metadata_props}.get(METADATA), str(path))
    weights = [weight for branch in model.graph.node[0].attribute for weight in branch.g.initializer]
    network = Network()
    network.load_state_dict({weight.name: torch.tensor(numpy_helper.to_array(weight)) for weight in weights})
    return network, record

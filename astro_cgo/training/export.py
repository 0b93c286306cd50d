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
from .._quiet import own_warning_filters
from ..detectors.networks.layout import FORMAT
from ..detectors.networks.model import METADATA, OUTPUTS, example_feed, parse_record, read_model
from ..errors import InputError
from .modules import Network

OPSET = 17
IR_VERSION = 8  # the one that goes with that opset

# The inputs of each branch of the graph, with the names of their axes of free length.
BRANCHES: dict[str, dict[str, dict[int, str]]] = {
    "backbone": {"planes": {2: "height", 3: "width"}, "colours": {2: "half_height", 3: "half_width"}, "conditions": {}},
    "heads": {"features": {0: "cells"}, "rows": {1: "boxes"}, "weights": {1: "boxes"}, "numbers": {0: "boxes"}},
}


def to_onnx(network: Network, record: dict[str, Any]) -> bytes:
    """Return the model file of a network, with a record of how it was made."""
    network = deepcopy(network).cpu().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    backbone, backbone_inputs = _export_branch(network, "backbone")
    heads, heads_inputs = _export_branch(network, "heads")

    choice = helper.make_node("If", ["is_backbone"], OUTPUTS, then_branch=backbone, else_branch=heads)
    inputs = [helper.make_tensor_value_info("is_backbone", onnx.TensorProto.BOOL, []), *backbone_inputs, *heads_inputs]
    outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None]) for name in OUTPUTS]
    graph = helper.make_graph([choice], "astro_cgo", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)

    normalisation = {
        name.removeprefix("log_"): value.exp().flatten().tolist()
        for name, value in network.backbone.normalisation.state_dict().items()
    }
    record = {"format": FORMAT, "version": __version__, "normalisation": normalisation} | record
    helper.set_model_props(model, {METADATA: json.dumps(record)})
    return model.SerializeToString()


def _export_branch(network: Network, branch: str) -> tuple[Any, list[Any]]:
    """Return one half of a network as a subgraph, and the inputs that it takes from the graph around it."""
    input_axes = BRANCHES[branch]
    feed = example_feed(64, 64, 2)
    stream = io.BytesIO()
    with own_warning_filters():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but keeps the weights' names
        torch.onnx.export(
            getattr(network, branch),
            tuple(torch.from_numpy(feed[name]) for name in input_axes),
            stream,  # type: ignore[arg-type]
            input_names=[*input_axes],
            dynamic_axes=input_axes,
            opset_version=OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            dynamo=False,
        )
    graph = onnx.load_from_string(stream.getvalue()).graph
    inputs = [deepcopy(value) for value in graph.input if value.name in input_axes]
    del graph.input[:]

    # The prefix keeps the branches' names apart, and gives the weights their names in `Network`.
    # The inputs belong to the outer graph, so they lose it again.
    graph = onnx.compose.add_prefix_graph(graph, f"{branch}.")
    outer_names = {f"{branch}.{name}": name for name in input_axes}
    for node in graph.node:
        node.input[:] = [outer_names.get(name, name) for name in node.input]
    for value in graph.output:  # the two branches' outputs differ in shape
        value.type.tensor_type.ClearField("shape")
    return graph, inputs


def from_onnx(path: str | os.PathLike) -> tuple[Network, dict[str, Any]]:
    """Return the network in a model file, and its record."""
    try:
        model = onnx.load_from_string(read_model(path))
    except DecodeError as error:
        raise InputError(f"{path} is not an ONNX model, or it is damaged") from error
    metadata = {item.key: item.value for item in model.metadata_props}
    record = parse_record(metadata.get(METADATA), str(path))

    network = Network()
    try:
        tensors = [tensor for branch in model.graph.node[0].attribute for tensor in branch.g.initializer]
        stored_here = [tensor for tensor in tensors if tensor.data_location != onnx.TensorProto.EXTERNAL]
        network.load_state_dict({tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in stored_here})
    except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold the weights of our network: it is damaged, or was edited") from error
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise InputError(f"{path} has weights that are not finite: it is damaged, or its training diverged")
    return network, record

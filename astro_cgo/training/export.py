"""A network to and from its ONNX file."""

import io
import json
import os
import warnings
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from .. import __version__
from .._threads import SERIAL, all_cores
from ..errors import InputError
from ..hierarchy.channels import DEFAULT_ALPHA, make_channels
from ..image.calibration import calibrate
from ..image.observation import observe
from ..networks.inference import find_instances
from ..networks.inputs import make_inputs
from ..networks.layout import FORMAT
from ..networks.model import METADATA, OUTPUTS, Model, example_feed, parse_record, read_model
from ..networks.proposals import Tree
from ..simulate import simulate_noise
from .modules import Network

OPSET = 17
BRANCHES = {
    "backbone": {"planes": {2: "height", 3: "width"}, "colours": {2: "half_height", 3: "half_width"}, "conditions": {}},
    "heads": {"features": {0: "cells"}, "rows": {1: "boxes"}, "weights": {1: "boxes"}, "numbers": {0: "boxes"}},
}
NOISES = ((1, 0.0), (3, 0.0), (5, 0.5), (2, 0.8), (1, 1.2), (4, 1.5))  # the bands and correlation of test images
RANKS = np.array([10, 30, 100, 300, 1000, 3000])  # of the peaks of noise whose logits are recorded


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
    record = {"format": FORMAT, "version": __version__, "normalisation": normalisation, "noise": [[0, 1]] * 3} | record
    helper.set_model_props(model, {METADATA: json.dumps(record)})
    return model.SerializeToString()


def measure_noise(content: bytes, megapixels: int) -> list[list[float]]:
    """Return the logs of some rates, and the logits that pure noise passes at those, without and with the tree."""
    model, exposure = Model(content, "the new model", "cpu", all_cores()), 0.0
    logits: list[list[Any]] = [[], []]
    for index in range(megapixels):
        bands, correlation = NOISES[index % len(NOISES)]
        image = calibrate(observe(simulate_noise((bands, 1024, 1024), correlation=correlation, seed=1000 + index)))
        assert image is not None
        channels = make_channels(image, DEFAULT_ALPHA, SERIAL, coadd=True)
        inputs = make_inputs(channels)
        exposure += channels.matched.size * channels.roughness
        for found, tree in zip(logits, (None, Tree.build(channels, inputs, SERIAL)), strict=True):
            found.append(find_instances(model, inputs, tree, -np.inf).logits)
    ordered = [np.pad(-np.sort(-np.concatenate(found)), (0, RANKS[-1]), constant_values=-9) for found in logits]
    return [np.log(RANKS / exposure).tolist(), *(values[RANKS - 1].astype(float).tolist() for values in ordered)]


def export(network: Network, record: dict[str, Any], megapixels: int) -> bytes:
    """Return the model file, calibrated on that much pure noise so that ``alpha`` keeps its meaning."""
    return to_onnx(network, record | {"noise": measure_noise(to_onnx(network, record), megapixels)})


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

"""Which layers of a network write, and which read, the same channels."""

import operator
from typing import NamedTuple

import torch
from torch import fx, nn
from torch.nn import functional

ACTIVATIONS = (nn.ReLU, nn.Hardtanh)
LAYERS = (nn.Conv2d, nn.Linear)
# A channel that is scaled on its way into these comes out scaled alike.
PASSING_MODULES = (*ACTIVATIONS, nn.Flatten, nn.Identity, nn.MaxPool2d, nn.Upsample)
PASSING_CALLS = (
    operator.add,
    functional.interpolate,
    functional.max_pool2d,
    torch.flatten,
    "flatten",
)


class Channels(NamedTuple):
    """Modules go by name."""

    writers: list[str]
    relus: list[str]
    readers: list[str]
    scalable: bool  # whether the readers could undo a scaling by the writers


def channel_groups(network: nn.Module) -> list[Channels]:
    """Those with a ReLU. An addition joins two sets of channels into one."""
    nodes = list(fx.Tracer().trace(network).nodes)
    modules = {it: network.get_submodule(str(it.target)) for it in nodes if it.op == "call_module"}

    def passes(node: fx.Node) -> bool:
        offset = node.target is operator.add and len(node.all_input_nodes) < 2
        return isinstance(modules.get(node), PASSING_MODULES) or (
            node.target in PASSING_CALLS and not offset
        )

    def is_layer(node: fx.Node) -> bool:
        layer = modules.get(node)
        return isinstance(layer, LAYERS) and getattr(layer, "groups", 1) == 1

    joined = {node: {node} for node in nodes}
    for node in filter(passes, nodes):
        members = {node}.union(*(joined[source] for source in node.all_input_nodes))
        joined.update(dict.fromkeys(members, members))

    groups = []
    for members in {id(each): each for each in joined.values()}.values():
        sources = [node for node in nodes if node in members and not passes(node)]
        sinks = [it for it in nodes if members.intersection(it.all_input_nodes) and not passes(it)]
        relus = [it for it in nodes if it in members and isinstance(modules.get(it), ACTIVATIONS)]
        writers, relu_names, readers = (
            [str(it.target) for it in part if it in modules] for part in (sources, relus, sinks)
        )
        if relus:
            groups.append(
                Channels(writers, relu_names, readers, all(map(is_layer, sources + sinks)))
            )
    return groups

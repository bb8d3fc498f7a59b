"""The twins of benchmarks/wide/graphs.cpp, in PyTorch Geometric."""

from collections.abc import Callable

import torch
import torch_geometric.nn as gnn
from torch import Tensor, nn
from torch_geometric import transforms, utils
from torch_geometric.data import Data

from peer.wide.case import Case, Cases, Draw, Function
from peer.wide.ops import Maker


def random_graph(d: Draw) -> tuple[Tensor, int]:
    """Edges without repeats or loops, in no order, and the number of nodes."""
    nodes = d.between(20, 100) if d.size == "single" else d.scaled((300, 2000), (5000, 15_000))
    edges = utils.coalesce(utils.remove_self_loops(torch.randint(nodes, (2, 6 * nodes)))[0])
    return edges[:, torch.randperm(edges.size(1))], nodes


def adjacency_of(edges: Tensor, nodes: int) -> Tensor:
    return utils.to_torch_csr_tensor(edges.flip(0), size=nodes)


def convolution(make_layer: Callable[[int, int], nn.Module], *, takes_matrix: bool) -> Maker:
    def make(d: Draw) -> Case:
        edges, nodes = random_graph(d)
        x, out = d.tensor(nodes, d.between(16, 100)), d.between(16, 100, 4)
        layer = make_layer(x.size(1), out)
        # A layer that caches its graph keeps the first form that it is given.
        graph = adjacency_of(edges, nodes) if takes_matrix else edges
        return Case(lambda _, x: layer(x, graph), [edges, x], [nodes, out], layer, tolerance=1e-2)

    return make


def passing(function: Function, *operands: str) -> Maker:
    """`function` takes the edges, the node count, and the operands that are named."""

    def make(d: Draw) -> Case:
        (edges, nodes), width = random_graph(d), d.between(8, 64)
        count = edges.size(1)
        shapes = {"nodes": (nodes, width), "edges": (count, width), "weights": (count,)}
        inputs = [edges, *(d.tensor(*shapes[operand]) for operand in operands)]
        return Case(lambda edges, *rows: function(edges, nodes, *rows), inputs, [nodes])

    return make


def aggregate_neighbors(d: Draw) -> Case:
    edges, nodes = random_graph(d)
    adjacency, x = adjacency_of(edges, nodes), d.tensor(nodes, d.between(8, 64))
    return Case(
        lambda _, x: torch.sparse.mm(adjacency, x, "sum"),
        [edges, x],
        [nodes],
        other_forms=[lambda _, x: adjacency @ x],
    )


def weigh_neighbors(edges: Tensor, nodes: int, x: Tensor, weights: Tensor) -> Tensor:
    return utils.scatter(x.index_select(0, edges[0]) * weights[:, None], edges[1], 0, nodes)


def pool(d: Draw) -> Case:
    graphs, nodes = d.batch((8, 60), (200, 1000)), d.between(12, 50)
    batch = torch.arange(graphs).repeat_interleave(nodes)
    x = d.tensor(graphs * nodes, d.between(16, 100))
    return Case(lambda x: gnn.global_mean_pool(x, batch, graphs), [x], [nodes])


def negative_sampling(d: Draw) -> Case:
    edges, nodes = random_graph(d)
    return Case(lambda e: utils.negative_sampling(e, nodes), [edges], [nodes], is_random=True)


def knn_graph(d: Draw) -> Case:
    """In plain PyTorch, since PyTorch Geometric's own needs a compiled extension."""
    points, k = d.tensor(d.scaled((50, 300), (1000, 3000)), d.between(3, 32)), d.between(4, 20)

    def run(x: Tensor) -> Tensor:
        nearest = torch.cdist(x, x).fill_diagonal_(torch.inf).topk(k, largest=False).indices
        return torch.stack([nearest.flatten(), torch.arange(len(x)).repeat_interleave(k)])

    # Rounding reorders the few neighbours that are equally far.
    return Case(run, [points], [k], differentiated=None, tolerance=3e-2)


def radius_graph(d: Draw) -> Case:
    def run(x: Tensor) -> Tensor:
        distances, nearest = torch.cdist(x, x).fill_diagonal_(torch.inf).topk(32, largest=False)
        targets, places = (distances < 0.5).nonzero(as_tuple=True)
        return torch.stack([nearest[targets, places], targets])

    # Rounding decides at the very radius, so the numbers of edges may differ.
    points = d.tensor(d.scaled((200, 400), (1000, 3000)), 3)
    return Case(run, [points], differentiated=None, is_random=True)


def split_edges(d: Draw) -> Case:
    edges, nodes = random_graph(d)
    split = transforms.RandomLinkSplit(is_undirected=True, neg_sampling_ratio=0)

    def run(edges: Tensor) -> Tensor:
        return split(Data(edge_index=edges, num_nodes=nodes))[0].edge_label_index

    return Case(run, [utils.to_undirected(edges)], is_random=True)


CASES: Cases = {
    "GcnConv": convolution(lambda i, o: gnn.GCNConv(i, o, cached=True), takes_matrix=True),
    "SageConv": convolution(gnn.SAGEConv, takes_matrix=True),
    "GatConv": convolution(lambda i, o: gnn.GATConv(i, o // 4, heads=4), takes_matrix=False),
    "GinConv": convolution(lambda i, o: gnn.GINConv(gnn.MLP([i, o, o])), takes_matrix=True),
    "CgConv": convolution(lambda i, _: gnn.CGConv(i), takes_matrix=False),
    "gather_sources": passing(lambda edges, _, x: x.index_select(0, edges[0]), "nodes"),
    "gather_targets": passing(lambda edges, _, x: x.index_select(0, edges[1]), "nodes"),
    "aggregate": passing(lambda edges, n, x: utils.scatter(x, edges[1], 0, n, "max"), "edges"),
    "edge_softmax": passing(lambda edges, n, x: utils.softmax(x, edges[1], num_nodes=n), "edges"),
    "aggregate_neighbors": aggregate_neighbors,
    "weigh_neighbors": passing(weigh_neighbors, "nodes", "weights"),
    "to_undirected": passing(lambda edges, n: utils.to_undirected(edges, num_nodes=n)),
    "negative_sampling": negative_sampling,
    "knn_graph": knn_graph,
    "radius_graph": radius_graph,
    "split_edges": split_edges,
    "pool": pool,
}

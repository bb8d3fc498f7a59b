// The shape checks and layout helpers that the graph layers and ops share.
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/graph/graph.h"

namespace reprise::detail {

void check_features(const char* layer, const graph::Graph& graph, const Shape& features,
                    std::int64_t channels);
/// Throws unless `edge_attr` is float32 [edges, edge_dim]. It may be undefined if `edge_dim` is 0.
void check_edge_features(const char* layer, const graph::Graph& graph, const Tensor& edge_attr,
                         std::int64_t edge_dim);
/// Throws unless x is float32, with a row for each of `count` "nodes" or "edges".
void check_rows(const char* op, const Tensor& x, std::int64_t count, const char* of_what);

/// A weight with PyTorch's shape [out, in], which lies in memory as [in, out]. A sparse feature
/// then selects one contiguous row, and a dense product loses nothing.
Parameter input_major(const Tensor& weight);

/// The rows of x that belong to the graph's targets.
Tensor target_rows(const graph::Graph& graph, const Tensor& x);

/// x as a matrix with the same first axis.
Tensor as_matrix(const Tensor& x);
/// Undoes `as_matrix(like)`, for a matrix that may have another number of rows.
Tensor with_row_shape(const Tensor& matrix, const Tensor& like);

void check_edge_index(const char* op, const Tensor& edge_index);

}  // namespace reprise::detail

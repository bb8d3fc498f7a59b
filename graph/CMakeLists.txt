reprise_add_layer(graph DEPENDS reprise::nn SOURCES
  src/batch.cpp
  src/cg_conv.cpp
  src/edge_lists.cpp
  src/gat_conv.cpp
  src/gated_sum.cpp
  src/gcn_conv.cpp
  src/gin_conv.cpp
  src/graph.cpp
  src/grouping.cpp
  src/layer_support.cpp
  src/message_passing.cpp
  src/mlp.cpp
  src/receptive_field.cpp
  src/sage_conv.cpp)

reprise_add_layer(nn DEPENDS reprise::core SOURCES
  src/attention.cpp
  src/attention_op.cpp
  src/batch_norm.cpp
  src/clip.cpp
  src/conv.cpp
  src/embedding.cpp
  src/fused_dropout.cpp
  src/group_norm.cpp
  src/init.cpp
  src/layer_norm.cpp
  src/layers.cpp
  src/losses.cpp
  src/lstm.cpp
  src/lstm_op.cpp
  src/optimizer.cpp
  src/orthogonal.cpp
  src/parameters.cpp
  src/pooling.cpp
  src/prune.cpp
  src/pruned_state.cpp
  src/schedule.cpp
  src/sparsity.cpp
  src/state.cpp
  src/transformer.cpp)
target_link_libraries(reprise_nn PRIVATE Eigen3::Eigen)

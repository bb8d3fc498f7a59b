// Fused layers, forward and backward, each beside the same thing composed of plain ops.
#include <memory>

#include "doctor/composed.h"
#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;
using Function = std::function<Tensor(const Tensor&)>;

struct Layer {
  Tensor x;
  Function fused, composed;
};

using MakeLayer = Layer (*)(const Sizes&, Device);

Tensor rows(const Sizes& sizes, Device device) { return randn({sizes[0], sizes[1]}, {device}); }

/// In the layout that a convolution hands on.
Tensor images(const Sizes& sizes, Device device) {
  return conv2d(randn({sizes[0], 1, sizes[2], sizes[2]}, {device}),
                randn({sizes[1], 1, 1, 1}, {device}));
}

Layer attention_layer(const Sizes& sizes, Device device) {
  const std::int64_t heads = sizes[3];
  return {randn({sizes[0], sizes[1], sizes[2]}, {device}),
          [=](const Tensor& x) { return attention(x, x, x, heads); },
          [=](const Tensor& x) { return composed::attention(x, heads); }};
}

Layer lstm_layer(const Sizes& sizes, Device device) {
  const auto lstm = std::make_shared<nn::Lstm>(sizes[2], sizes[3]);
  nn::move_to(*lstm, device);
  return {randn({sizes[0], sizes[1], sizes[2]}, {device}),
          [=](const Tensor& x) { return (*lstm)(x).output; },
          [=](const Tensor& x) { return composed::lstm(x, lstm->weights()); }};
}

Layer layer_norm_layer(const Sizes& sizes, Device device) {
  return {rows(sizes, device), [](const Tensor& x) { return layer_norm(x); }, composed::layer_norm};
}

Layer batch_norm_layer(const Sizes& sizes, Device device) {
  return {images(sizes, device), [](const Tensor& x) { return batch_norm(x); },
          composed::batch_norm};
}

Layer group_norm_layer(const Sizes& sizes, Device device) {
  const std::int64_t groups = sizes[3];
  return {images(sizes, device), [=](const Tensor& x) { return group_norm(x, groups); },
          [=](const Tensor& x) { return composed::group_norm(x, groups); }};
}

Layer max_pool_layer(const Sizes& sizes, Device device) {
  return {images(sizes, device), [](const Tensor& x) { return max_pool2d(x, 2); },
          composed::max_pool};
}

Layer cross_entropy_layer(const Sizes& sizes, Device device) {
  const Tensor labels = randint(sizes[0], 0, sizes[1], {device});
  return {rows(sizes, device), [=](const Tensor& x) { return cross_entropy(x, labels); },
          [=](const Tensor& x) { return composed::cross_entropy(x, labels); }};
}

Layer embedding_layer(const Sizes& sizes, Device device) {
  const Tensor ids = randint(sizes[2], 0, sizes[0], {device});
  return {rows(sizes, device), [=](const Tensor& table) { return embedding(ids, table); },
          [=](const Tensor& table) { return index_select(table, 0, ids); }};
}

Layer gelu_dropout_layer(const Sizes& sizes, Device device) {
  return {rows(sizes, device), [](const Tensor& x) { return gelu_dropout(x, 0.1); },
          [](const Tensor& x) { return dropout(gelu(x), 0.1); }};
}

Layer dropout_add_layer(const Sizes& sizes, Device device) {
  const Tensor residual = rows(sizes, device);
  return {rows(sizes, device), [=](const Tensor& x) { return dropout_add(x, residual, 0.1); },
          [=](const Tensor& x) { return dropout(x, 0.1) + residual; }};
}

Family family(const std::string& form, const std::vector<Sizes>& built_in, MakeLayer make,
              const std::string& job = {}) {
  const auto add_layer = [=](const std::string& name, const Sizes& sizes) {
    const auto both_passes = [=](Function Layer::* which) {
      return [=](Device device) {
        const Layer layer = make(sizes, device);
        const Function& function = layer.*which;
        return of_kernels(device, [function, x = layer.x, dy = function(layer.x).detach()] {
          static_cast<void>(backward(function(track(x)), {.gradient = dy}));
        });
      };
    };
    const std::string baseline = name + "/composed";
    add_on_devices(baseline, both_passes(&Layer::composed));
    add_on_devices(name, both_passes(&Layer::fused),
                   {baseline + "/cpu", job.empty() ? baseline + "/cuda" : ""}, job);
  };
  return {form, built_in, add_layer};
}

}  // namespace

std::vector<Family> layer_families() {
  const std::string matrix = "/<rows>x<columns>";
  const std::string image = "/<batch>x<channels>x<side>";
  return {
      family("attention/<batch>x<length>x<width>/h<heads>", {{32, 128, 256, 8}, {2, 1024, 256, 8}},
             attention_layer),
      family("lstm/<length>x<batch>x<inputs>x<hidden>", {{100, 256, 32, 64}, {19, 460, 3, 128}},
             lstm_layer, "lstm"),
      family("layer_norm" + matrix, {{4096, 256}}, layer_norm_layer),
      family("batch_norm" + image, {{20, 64, 42}}, batch_norm_layer),
      family("group_norm" + image + "/g<groups>", {{20, 64, 42, 8}}, group_norm_layer),
      family("max_pool" + image, {{20, 64, 42}}, max_pool_layer),
      family("cross_entropy" + matrix, {{4096, 1000}}, cross_entropy_layer),
      family("embedding/<rows>x<width>x<tokens>", {{28'996, 256, 2048}}, embedding_layer),
      family("gelu_dropout" + matrix, {{4096, 1024}}, gelu_dropout_layer),
      family("dropout_add" + matrix, {{4096, 256}}, dropout_add_layer),
  };
}

}  // namespace bench

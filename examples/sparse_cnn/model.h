// PruneFL's four networks with its parameter names, and ResNet-50 with torchvision's.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <string>
#include <variant>

namespace examples::sparse_cnn {

namespace nn = reprise::nn;
using reprise::Tensor;

template <class Classifier>
struct PlainCnn {
  nn::Sequential features;
  Classifier classifier;
  REPRISE_FIELDS(features, classifier)

  Tensor operator()(const Tensor& x) const { return classifier(flatten(features(x), 1)); }
};

struct ResidualBlock {
  nn::Conv2d conv1, conv2;
  nn::BatchNorm2d bn1, bn2;
  nn::Sequential downsample;  ///< Empty where the shape stays the same.
  REPRISE_FIELDS(conv1, bn1, conv2, bn2, downsample)

  ResidualBlock(std::int64_t in, std::int64_t out);
  Tensor operator()(const Tensor& x) const;
};

struct Bottleneck {
  nn::Conv2d conv1, conv2, conv3;
  nn::BatchNorm2d bn1, bn2, bn3;
  nn::Sequential downsample;
  REPRISE_FIELDS(conv1, bn1, conv2, bn2, conv3, bn3, downsample)

  /// It gives four times `width` channels.
  Bottleneck(std::int64_t in, std::int64_t width, std::int64_t stride);
  Tensor operator()(const Tensor& x) const;
};

struct ResNet {
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Sequential layer1, layer2, layer3, layer4;
  nn::Linear fc;
  REPRISE_FIELDS(conv1, bn1, layer1, layer2, layer3, layer4, fc)

  /// `depth` is 18 or 50.
  ResNet(int depth, std::int64_t channels, std::int64_t classes);
  Tensor operator()(const Tensor& x) const;
};

struct Model {
  std::variant<PlainCnn<nn::Sequential>, PlainCnn<nn::Linear>, ResNet> network;

  void visit_fields(reprise::FieldVisitor& visit) { visit.walk(network); }
  Tensor operator()(const Tensor& images) const;
};

// Each network takes square images.
Model conv2(std::int64_t channels, std::int64_t side, std::int64_t classes);
Model conv4(std::int64_t channels, std::int64_t side, std::int64_t classes);
Model vgg11(std::int64_t channels, std::int64_t side, std::int64_t classes);
Model resnet18(std::int64_t channels, std::int64_t side, std::int64_t classes);
Model resnet50(std::int64_t channels, std::int64_t side, std::int64_t classes);

enum class Loss : std::uint8_t { cross_entropy, one_hot_bce };

Tensor loss_of(const Tensor& logits, const Tensor& labels, Loss loss);

/// Returns the loss over all ranks' batches.
Tensor train_step(const Model& model, nn::Optimizer& optimizer, const Tensor& images,
                  const Tensor& labels, Loss loss, const reprise::distributed::Group& group = {});

}  // namespace examples::sparse_cnn

// The layers of Conv-2, Conv-4, VGG-11 and ResNet, the losses, and the training step.
#include "model.h"

#include <cmath>

namespace examples::sparse_cnn {
namespace {

using namespace reprise;

constexpr Activation kRelu = Activation::relu;

/// The side of a feature map after pooling by two.
std::int64_t halved(std::int64_t side) {
  if (side < 2) throw Error("the images are too small for this model's pooling. Raise --size.");
  return side / 2;
}

nn::Linear dense(std::int64_t in, std::int64_t out, double fan, Activation activation) {
  nn::Linear layer(in, out, {.activation = activation});
  const double bound = std::sqrt(6 / fan);
  assign(layer.weight, uniform({out, in}, -bound, bound));
  return layer;
}

/// The ReLU is fused. An identity in its place keeps the later layers' numbers as PyTorch has them.
void add_conv_relu(nn::Sequential& layers, std::int64_t in, std::int64_t out, std::int64_t size) {
  layers.push_back(nn::Conv2d(in, out, size, {.padding = size / 2, .activation = kRelu}));
  layers.push_back(nn::Identity{});
}

nn::Conv2d residual_conv(std::int64_t in, std::int64_t out, std::int64_t size,
                         std::int64_t stride) {
  nn::Conv2d layer(in, out, size, {.stride = stride, .padding = size / 2, .bias = false});
  assign(layer.weight, nn::init::kaiming_normal(layer.weight.shape(), {.fan = nn::init::Fan::out}));
  return layer;
}

}  // namespace

Model conv2(std::int64_t channels, std::int64_t side, std::int64_t classes) {
  PlainCnn<nn::Sequential> net;
  for (const std::int64_t width : {32, 64}) {
    add_conv_relu(net.features, std::exchange(channels, width), width, 5);
    net.features.push_back(nn::MaxPool2d{2});
    side = halved(side);
  }
  // With few classes the head would start so large as to diverge, so it starts as for FEMNIST's 62.
  const double head_fan = classes < 10 ? 62 : static_cast<double>(classes);
  net.classifier = {dense(channels * side * side, 2048, 2048, kRelu), nn::Identity{},
                    dense(2048, classes, head_fan, Activation::none)};
  return {std::move(net)};
}

Model conv4(std::int64_t channels, std::int64_t side, std::int64_t classes) {
  constexpr std::int64_t kWidth = 32;
  PlainCnn<nn::Linear> net;
  for (const std::int64_t padding : {1, 1, 2, 2}) {
    net.features.push_back(
        nn::Conv2d(std::exchange(channels, kWidth), kWidth, 3, {.padding = padding}));
    net.features.push_back(nn::BatchNorm2d(kWidth));
    net.features.push_back(nn::MaxPool2d{2});
    side = halved(side + 2 * padding - 2);
  }
  net.classifier = nn::Linear(kWidth * side * side, classes);
  return {std::move(net)};
}

Model vgg11(std::int64_t channels, std::int64_t side, std::int64_t classes) {
  constexpr std::pair<std::int64_t, int> kStages[] = {
      {64, 1}, {128, 1}, {256, 2}, {512, 2}, {512, 2}};
  PlainCnn<nn::Sequential> net;
  for (const auto& [width, convolutions] : kStages) {
    for (int i = 0; i < convolutions; ++i) {
      add_conv_relu(net.features, std::exchange(channels, width), width, 3);
    }
    net.features.push_back(nn::MaxPool2d{2});
    side = halved(side);
  }
  net.classifier = {dense(channels * side * side, 512, 512, kRelu), nn::Identity{},
                    dense(512, 512, 512, kRelu), nn::Identity{},
                    dense(512, classes, 32.5, Activation::none)};
  return {std::move(net)};
}

Model resnet18(std::int64_t channels, std::int64_t /*side*/, std::int64_t classes) {
  return {ResNet(18, channels, classes)};
}

Model resnet50(std::int64_t channels, std::int64_t /*side*/, std::int64_t classes) {
  return {ResNet(50, channels, classes)};
}

ResidualBlock::ResidualBlock(std::int64_t in, std::int64_t out)
    : conv1(residual_conv(in, out, 3, out / in)),
      conv2(residual_conv(out, out, 3, 1)),
      bn1(out, {.activation = kRelu}),
      bn2(out, {.activation = kRelu}) {
  if (in != out) downsample = {residual_conv(in, out, 1, 2), nn::BatchNorm2d(out)};
}

Tensor ResidualBlock::operator()(const Tensor& x) const {
  return bn2(conv2(bn1(conv1(x))), {.residual = downsample(x)});
}

Bottleneck::Bottleneck(std::int64_t in, std::int64_t width, std::int64_t stride)
    : conv1(residual_conv(in, width, 1, 1)),
      conv2(residual_conv(width, width, 3, stride)),
      conv3(residual_conv(width, 4 * width, 1, 1)),
      bn1(width, {.activation = kRelu}),
      bn2(width, {.activation = kRelu}),
      bn3(4 * width, {.activation = kRelu}) {
  if (in != 4 * width)
    downsample = {residual_conv(in, 4 * width, 1, stride), nn::BatchNorm2d(4 * width)};
}

Tensor Bottleneck::operator()(const Tensor& x) const {
  return bn3(conv3(bn2(conv2(bn1(conv1(x))))), {.residual = downsample(x)});
}

ResNet::ResNet(int depth, std::int64_t channels, std::int64_t classes)
    : conv1(residual_conv(channels, 64, 7, 2)), bn1(64, {.activation = kRelu}) {
  std::int64_t in = 64, width = 64;
  for (const auto& [layer, bottlenecks] :
       {std::pair(&layer1, 3), {&layer2, 4}, {&layer3, 6}, {&layer4, 3}}) {
    for (int i = 0; i < (depth == 18 ? 2 : bottlenecks); ++i) {
      if (depth == 18) {
        layer->push_back(ResidualBlock(std::exchange(in, width), width));
      } else {
        layer->push_back(
            Bottleneck(std::exchange(in, 4 * width), width, i == 0 && width > 64 ? 2 : 1));
      }
    }
    width *= 2;
  }
  fc = nn::Linear(in, classes);
}

Tensor ResNet::operator()(const Tensor& x) const {
  const Tensor stem = max_pool2d(bn1(conv1(x)), 3, {.stride = 2, .padding = 1});
  return fc(flatten(adaptive_avg_pool2d(layer4(layer3(layer2(layer1(stem)))), 1), 1));
}

Tensor Model::operator()(const Tensor& images) const {
  return std::visit([&](const auto& net) { return net(images); }, network);
}

Tensor loss_of(const Tensor& logits, const Tensor& labels, Loss loss) {
  if (loss == Loss::cross_entropy) return cross_entropy(logits, labels);
  return binary_cross_entropy_with_logits(logits, one_hot(labels, logits.size(1)));
}

Tensor train_step(const Model& model, nn::Optimizer& optimizer, const Tensor& images,
                  const Tensor& labels, Loss loss, const distributed::Group& group) {
  const Tensor value = loss_of(model(images), labels, loss);
  Gradients gradients = backward(value);
  group.average(gradients, labels.numel());
  optimizer.update(gradients);
  return group.average(value, labels.numel());
}

}  // namespace examples::sparse_cnn

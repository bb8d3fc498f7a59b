// Layers, losses and optimizers. Each has a twin of the same name in peer/wide/layers.py.
#include "wide/subject.h"

namespace bench::wide {
namespace {

using C = const Call&;

Subject convolution(C c) {
  const std::int64_t kernel = c.n(1);
  return subject_of(nn::Conv2d(c[0].size(1), c.n(0), kernel,
                               {.stride = c.n(2), .padding = kernel / 2, .groups = c.n(3)}));
}

Subject lstm(C c) {
  return subject_of(nn::Lstm(c[0].size(2), c.n(0), {.bidirectional = c.n(1) != 0}),
                    [](const nn::Lstm& layer, C call) { return layer(call[0]).output; });
}

Subjects layers() {
  return {
      {"Linear", [](C c) { return subject_of(nn::Linear(c[0].size(1), c.n(0))); }},
      {"Conv1d",
       [](C c) {
         return subject_of(nn::Conv1d(c[0].size(1), c.n(0), c.n(1), {.padding = c.n(1) / 2}));
       }},
      {"Conv2d", convolution},
      {"Conv2d/pointwise", convolution},
      {"Conv2d/strided", convolution},
      {"Conv2d/stem", convolution},
      {"Conv2d/grouped", convolution},
      {"Conv2d/depthwise", convolution},
      {"Conv2d/depthwise_strided", convolution},
      {"Conv2d/depthwise_wide", convolution},
      {"MaxPool1d", [](C c) { return subject_of(nn::MaxPool1d{c.n(0)}); }},
      {"MaxPool2d",
       [](C c) {
         return subject_of(nn::MaxPool2d{c.n(0), {.stride = 2, .padding = (c.n(0) - 1) / 2}});
       }},
      {"AvgPool1d", [](C c) { return subject_of(nn::AvgPool1d{c.n(0)}); }},
      {"AvgPool2d",
       [](C c) {
         return subject_of(nn::AvgPool2d{c.n(0), {.stride = 2, .padding = (c.n(0) - 1) / 2}});
       }},
      {"AdaptiveMaxPool1d", [](C c) { return subject_of(nn::AdaptiveMaxPool1d{c.n(0)}); }},
      {"AdaptiveMaxPool2d", [](C c) { return subject_of(nn::AdaptiveMaxPool2d{c.n(0)}); }},
      {"AdaptiveAvgPool1d", [](C c) { return subject_of(nn::AdaptiveAvgPool1d{c.n(0)}); }},
      {"AdaptiveAvgPool2d", [](C c) { return subject_of(nn::AdaptiveAvgPool2d{c.n(0)}); }},
      {"BatchNorm1d", [](C c) { return subject_of(nn::BatchNorm1d(c[0].size(1))); }},
      {"BatchNorm2d", [](C c) { return subject_of(nn::BatchNorm2d(c[0].size(1))); }},
      {"GroupNorm", [](C c) { return subject_of(nn::GroupNorm(c.n(0), c[0].size(1))); }},
      {"LayerNorm", [](C c) { return subject_of(nn::LayerNorm(c[0].size(1))); }},
      {"RmsNorm", [](C c) { return subject_of(nn::RmsNorm(c[0].size(1))); }},
      {"Embedding", [](C c) { return subject_of(nn::Embedding(c.n(0), c.n(1))); }},
      {"Lstm", lstm},
      {"Lstm/one_step", lstm},
      {"Lstm/bidirectional", lstm},
      {"attention", op([](C c) { return attention(c[0], c[1], c[2], c.n(0)); })},
      {"attention/one_query", op([](C c) { return attention(c[0], c[1], c[2], c.n(0)); })},
      {"attention/causal",
       op([](C c) { return attention(c[0], c[1], c[2], c.n(0), {.mask = {.is_causal = true}}); })},
      {"MultiheadAttention",
       [](C c) {
         return subject_of(nn::MultiheadAttention(c[0].size(2), c.n(0), {.batch_first = true}));
       }},
      {"TransformerEncoderLayer",
       [](C c) {
         return subject_of(nn::TransformerEncoderLayer(
             c[0].size(2), c.n(0), {.dim_feedforward = c.n(1), .dropout = 0, .batch_first = true}));
       }},
      {"dropout_add", op([](C c) { return dropout_add(c[0], c[1], 0.2); })},
      {"gelu_dropout", op([](C c) { return gelu_dropout(c[0], 0.2); })},
      {"gelu_tanh", op([](C c) { return gelu_tanh(c[0]); })},
  };
}

/// An update of the first half of the operands, whose gradients are the second half.
template <class Optimizer>
Subject update(C c) {
  struct Weights {
    std::vector<Parameter> list;
    REPRISE_FIELDS(list)
  };
  const auto weights = std::make_shared<Weights>();
  const std::size_t count = c.tensors.size() / 2;
  Gradients gradients;
  for (std::size_t i = 0; i < count; ++i)
    gradients.set(weights->list.emplace_back(c[i]), c[count + i]);
  const std::shared_ptr<Optimizer> optimizer(new Optimizer(*weights, {.lr = 0.1}));
  return {[=](C) {
    optimizer->update(gradients);
    return weights->list[0].value();
  }};
}

Subject clipping(C c) {
  Gradients gradients;
  for (const Tensor& x : c.tensors) gradients.set(track(x), x);
  return {[gradients](C) mutable { return nn::clip_grad_norm(gradients, 1); }};
}

Subjects training() {
  return {
      {"cross_entropy", op([](C c) { return cross_entropy(c[0], c[1]); })},
      {"cross_entropy/classes", op([](C c) { return cross_entropy(c[0], c[1]); })},
      {"cross_entropy/smoothed",
       op([](C c) { return cross_entropy(c[0], c[1], {.label_smoothing = 0.1}); })},
      {"mse_loss", op([](C c) { return mse_loss(c[0], c[1]); })},
      {"l1_loss", op([](C c) { return l1_loss(c[0], c[1]); })},
      {"smooth_l1_loss", op([](C c) { return smooth_l1_loss(c[0], c[1]); })},
      {"binary_cross_entropy_with_logits",
       op([](C c) { return binary_cross_entropy_with_logits(c[0], c[1]); })},
      {"Sgd", update<nn::Sgd>},
      {"Adam", update<nn::Adam>},
      {"AdamW", update<nn::AdamW>},
      {"clip_grad_norm", clipping},
  };
}

}  // namespace

Subjects layer_subjects() {
  Subjects all = layers();
  all.merge(training());
  return all;
}

}  // namespace bench::wide

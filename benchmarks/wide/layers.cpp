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

template <class Layer>
Subject recurrent(C c) {
  return subject_of(Layer(c[0].size(2), c.n(0), {.bidirectional = c.n(1) != 0}),
                    [](const Layer& layer, C call) { return layer(call[0]).output; });
}

/// One new token, after all but the last of the keys and values.
Subject cached_attention(C first) {
  const std::int64_t length = first[1].size(1);
  const auto cache = std::make_shared<KeyValueCache>(first[1].size(0), length, first[1].size(2));
  cache->attend(first[1], first[1], first[2], first.n(0));
  return {[=, heads = first.n(0)](C c) {
    cache->truncate(length - 1);
    return cache->attend(c[0], slice(c[1], 1, -1), slice(c[2], 1, -1), heads);
  }};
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
      {"ConvTranspose1d",
       [](C c) {
         return subject_of(
             nn::ConvTranspose1d(c[0].size(1), c.n(0), c.n(1), {.stride = 2, .padding = c.n(2)}));
       }},
      {"ConvTranspose2d",
       [](C c) {
         return subject_of(
             nn::ConvTranspose2d(c[0].size(1), c.n(0), c.n(1), {.stride = 2, .padding = c.n(2)}));
       }},
      {"Dropout2d", [](C) { return subject_of(nn::Dropout2d{0.2}); }},
      {"InstanceNorm1d", [](C c) { return subject_of(nn::InstanceNorm1d(c[0].size(1))); }},
      {"InstanceNorm2d", [](C c) { return subject_of(nn::InstanceNorm2d(c[0].size(1))); }},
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
      {"Lstm", recurrent<nn::Lstm>},
      {"Lstm/one_step", recurrent<nn::Lstm>},
      {"Lstm/bidirectional", recurrent<nn::Lstm>},
      {"Gru", recurrent<nn::Gru>},
      {"Gru/bidirectional", recurrent<nn::Gru>},
      {"GruCell",
       [](C c) {
         return subject_of(nn::GruCell(c[0].size(1), c[1].size(1)),
                           [](const nn::GruCell& cell, C call) { return cell(call[0], call[1]); });
       }},
      {"LstmCell",
       [](C c) {
         return subject_of(
             nn::LstmCell(c[0].size(1), c[1].size(1)),
             [](const nn::LstmCell& cell, C call) { return cell(call[0], {call[1], call[2]}).h; });
       }},
      {"attention/grouped",
       op([](C c) { return attention(c[0], c[1], c[2], c.n(0), {.kv_heads = c.n(0) / 2}); })},
      {"KeyValueCache", cached_attention},
      {"rotary_embedding", op([](C c) { return rotary_embedding(c[0], c.n(0)); })},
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
      {"TransformerDecoderLayer",
       [](C c) {
         return subject_of(nn::TransformerDecoderLayer(
                               c[0].size(2), c.n(0),
                               {.dim_feedforward = c.n(1), .dropout = 0, .batch_first = true}),
                           [](const nn::TransformerDecoderLayer& layer, C call) {
                             return layer(call[0], call[1], {.target = {.is_causal = true}});
                           });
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
      {"cross_entropy/pixels", op([](C c) { return cross_entropy(c[0], c[1]); })},
      {"cross_entropy/probabilities", op([](C c) { return cross_entropy(c[0], c[1]); })},
      {"nll_loss", op([](C c) { return nll_loss(c[0], c[1]); })},
      {"huber_loss", op([](C c) { return huber_loss(c[0], c[1]); })},
      {"kl_div", op([](C c) { return kl_div(c[0], c[1], {.reduction = Reduction::batchmean}); })},
      {"cosine_embedding_loss", op([](C c) { return cosine_embedding_loss(c[0], c[1], c[2]); })},
      {"accuracy", op([](C c) { return nn::accuracy(c[0], c[1]); })},
      {"confusion_matrix", op([](C c) { return nn::confusion_matrix(c[0], c[1], c[0].size(1)); })},
      {"f1_score", op([](C c) {
         const Tensor confusion = nn::confusion_matrix(c[0], c[1], c[0].size(1));
         return full({}, nn::f1_score(confusion, nn::F1Average::macro));
       })},
      {"roc_auc", op([](C c) { return full({}, nn::roc_auc(c[0], c[1])); })},
      {"RmsProp", update<nn::RmsProp>},
      {"Adagrad", update<nn::Adagrad>},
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

// Common models, written plainly: none asks for a fused activation. Each has a twin of the same
// name in peer/wide/models.py, which says what its numbers are. The operands are a batch and its
// targets.
#include "wide/subject.h"

namespace bench::wide {
namespace {

using C = const Call&;
using std::int64_t;

struct Residual {
  nn::Sequential body, shortcut = {};
  REPRISE_FIELDS(body, shortcut)
  Tensor operator()(const Tensor& x) const { return body(x) + shortcut(x); }
};

struct Positions {
  Parameter table;
  REPRISE_FIELDS(table)
  Tensor operator()(const Tensor& x) const { return x + table; }
};

struct CausalAttention {
  nn::Linear qkv;
  int64_t heads = 1;
  REPRISE_FIELDS(qkv)
  Tensor operator()(const Tensor& x) const {
    const auto parts = split(qkv(x), x.size(2), 2);
    return attention(parts[0], parts[1], parts[2], heads, {.mask = {.is_causal = true}});
  }
};

struct UsersAndItems {
  nn::Embedding users, items;
  REPRISE_FIELDS(users, items)
  Tensor operator()(const Tensor& ids) const {
    return cat({users(select(ids, 1, 0)), items(select(ids, 1, 1))}, 1);
  }
};

template <class Layer>
struct Outputs {
  Layer layer;
  REPRISE_FIELDS(layer)
  Tensor operator()(const Tensor& x) const { return layer(x).output; }
};

Tensor relu6(const Tensor& x) { return clamp(x, 0, 6); }
Tensor channels_to_end(const Tensor& x) { return permute(x, {0, 2, 3, 1}); }
Tensor channels_from_end(const Tensor& x) { return permute(x, {0, 3, 1, 2}); }
Tensor mean_over_pixels(const Tensor& x) { return mean(x, {2, 3}); }

nn::Sequential conv_norm(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1,
                         int64_t groups = 1) {
  return {nn::Conv2d(in, out, kernel,
                     {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false}),
          nn::BatchNorm2d(out)};
}

nn::Sequential tabular_mlp(C c) {
  nn::Sequential net;
  int64_t in = c[0].size(1);
  for (const int64_t width : {c.n(0), c.n(0), c.n(0) / 2}) {
    net.push_back(nn::Sequential{nn::Linear(in, width), nn::BatchNorm1d(width), nn::Relu{},
                                 nn::Dropout{0.1}});
    in = width;
  }
  net.push_back(nn::Linear(in, c.n(1)));
  return net;
}

nn::Sequential residual_cnn(C c) {
  int64_t in = c.n(0);
  nn::Sequential net{conv_norm(3, in, 7, 2), nn::Relu{},
                     nn::MaxPool2d{3, {.stride = 2, .padding = 1}}};
  for (int block = 0; block < 8; ++block) {
    const int64_t out = c.n(0) << (block / 2), stride = out == in ? 1 : 2;
    net.push_back(Residual{{conv_norm(in, out, 3, stride), nn::Relu{}, conv_norm(out, out, 3)},
                           out == in ? nn::Sequential() : conv_norm(in, out, 1, 2)});
    net.push_back(nn::Relu{});
    in = out;
  }
  net.push_back(nn::Sequential{nn::AdaptiveAvgPool2d{}, nn::Flatten{}, nn::Linear(in, c.n(1))});
  return net;
}

nn::Sequential mobile_cnn(C c) {
  int64_t in = c.n(0);
  nn::Sequential net{conv_norm(3, in, 3, 2), relu6};
  for (const int64_t factor : {3, 3, 4, 4, 4, 8, 8, 8, 16, 16}) {
    const int64_t out = c.n(0) * factor / 2, wide = 6 * in;
    nn::Sequential block{conv_norm(in, wide, 1), relu6,
                         conv_norm(wide, wide, 3, out == in ? 1 : 2, wide), relu6,
                         conv_norm(wide, out, 1)};
    if (out == in) {
      net.push_back(nn::Sequential{Residual{std::move(block)}});
    } else {
      net.push_back(std::move(block));
    }
    in = out;
  }
  net.push_back(nn::Sequential{conv_norm(in, 4 * in, 1), relu6, mean_over_pixels,
                               nn::Linear(4 * in, c.n(1))});
  return net;
}

nn::Sequential large_kernel_cnn(C c) {
  nn::Sequential net;
  int64_t in = 3;
  for (int stage = 0; stage < 3; ++stage) {
    const int64_t width = c.n(0) << stage, patch = stage == 0 ? 4 : 2;
    net.push_back(nn::Conv2d(in, width, patch, {.stride = patch}));
    for (int block = 0; block < 2; ++block) {
      net.push_back(Residual{{nn::Conv2d(width, width, 7, {.padding = 3, .groups = width}),
                              channels_to_end, nn::LayerNorm(width), nn::Linear(width, 4 * width),
                              nn::Gelu{}, nn::Linear(4 * width, width), channels_from_end}});
    }
    in = width;
  }
  net.push_back(nn::Sequential{mean_over_pixels, nn::LayerNorm(in), nn::Linear(in, c.n(1))});
  return net;
}

nn::Sequential vision_transformer(C c) {
  const int64_t width = c.n(0), patch = c.n(3), side = c[0].size(2) / patch;
  return {nn::Conv2d(3, width, patch, {.stride = patch}),
          [](const Tensor& x) { return transpose(flatten(x, 2), 1, 2); },
          Positions{zeros({side * side, width})},
          nn::TransformerEncoder(width, c.n(2), 4,
                                 {.dim_feedforward = 4 * width,
                                  .dropout = 0,
                                  .activation = nn::TransformerActivation::gelu,
                                  .batch_first = true,
                                  .norm_first = true}),
          nn::LayerNorm(width),
          [](const Tensor& x) { return mean(x, 1); },
          nn::Linear(width, c.n(1))};
}

nn::Sequential language_model(C c) {
  const int64_t width = c.n(0), vocabulary = c.n(1);
  nn::Sequential net{nn::Embedding(vocabulary, width), Positions{zeros({c[0].size(1), width})}};
  for (int layer = 0; layer < 4; ++layer) {
    net.push_back(
        Residual{{nn::LayerNorm(width), CausalAttention{nn::Linear(width, 3 * width), c.n(2)},
                  nn::Linear(width, width), nn::Dropout{0.1}}});
    net.push_back(Residual{{nn::LayerNorm(width), nn::Linear(width, 4 * width), nn::Gelu{},
                            nn::Linear(4 * width, width), nn::Dropout{0.1}}});
  }
  net.push_back(nn::Sequential{nn::LayerNorm(width), nn::Linear(width, vocabulary)});
  return net;
}

nn::Sequential recommender(C c) {
  const int64_t width = c.n(0);
  return {UsersAndItems{nn::Embedding(c.n(1), width), nn::Embedding(c.n(2), width)},
          nn::Linear(2 * width, 4 * width),
          nn::Relu{},
          nn::Linear(4 * width, 2 * width),
          nn::Relu{},
          nn::Linear(2 * width, 1)};
}

nn::Sequential signal_cnn(C c) {
  nn::Sequential net;
  int64_t in = c[0].size(1);
  for (const int64_t factor : {1, 2, 4, 4}) {
    const int64_t out = factor * c.n(0);
    net.push_back(nn::Sequential{nn::Conv1d(in, out, c.n(2), {.padding = c.n(2) / 2}),
                                 nn::BatchNorm1d(out), nn::Relu{}, nn::MaxPool1d{2}});
    in = out;
  }
  net.push_back(nn::Sequential{nn::AdaptiveAvgPool1d{}, nn::Flatten{}, nn::Linear(in, c.n(1))});
  return net;
}

nn::Sequential autoencoder(C c) {
  const int64_t in = c[0].size(1), hidden = c.n(0), code = c.n(1);
  return {nn::Linear(in, hidden),
          nn::Relu{},
          nn::Linear(hidden, code),
          nn::Linear(code, hidden),
          nn::Relu{},
          nn::Linear(hidden, in),
          nn::Sigmoid{}};
}

template <class Layer>
nn::Sequential tagger(C c) {
  const int64_t hidden = c.n(0), width = c.n(3);
  return {nn::Embedding(c.n(2), width),
          Outputs<Layer>{
              Layer(width, hidden, {.num_layers = 2, .batch_first = true, .bidirectional = true})},
          nn::Linear(2 * hidden, c.n(1))};
}

Tensor classification(const Tensor& logits, C c) {
  return cross_entropy(flatten(logits, 0, -2), flatten(c[1]));
}
Tensor clicks(const Tensor& logits, C c) { return binary_cross_entropy_with_logits(logits, c[1]); }
Tensor reconstruction(const Tensor& output, C c) { return mse_loss(output, c[1]); }

template <class Optimizer = nn::Adam>
Factory trained(nn::Sequential (*make)(C), Tensor (*loss)(const Tensor&, C) = classification) {
  return [=](C c) {
    nn::Sequential net = make(c);
    const auto optimizer = std::make_shared<Optimizer>(net);
    Subject subject = subject_of(std::move(net));
    subject.loss = loss;
    subject.optimizer = optimizer;
    return subject;
  };
}

}  // namespace

Subjects model_subjects() {
  return {
      {"tabular_mlp", trained(tabular_mlp)},
      {"residual_cnn", trained<nn::Sgd>(residual_cnn)},
      {"mobile_cnn", trained(mobile_cnn)},
      {"large_kernel_cnn", trained(large_kernel_cnn)},
      {"vision_transformer", trained(vision_transformer)},
      {"language_model", trained(language_model)},
      {"recommender_adam", trained(recommender, clicks)},
      {"recommender_sgd", trained<nn::Sgd>(recommender, clicks)},
      {"signal_cnn", trained(signal_cnn)},
      {"autoencoder", trained(autoencoder, reconstruction)},
      {"lstm_tagger", trained(tagger<nn::Lstm>)},
      {"gru_tagger", trained(tagger<nn::Gru>)},
  };
}

}  // namespace bench::wide

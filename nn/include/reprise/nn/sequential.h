// A container that chains layers, and stateless ops wrapped as layers for it.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/interpolate.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/random.h"
#include "reprise/core/walk.h"

namespace reprise::nn {

/// Anything that maps a tensor to a tensor: a layer, a lambda or a function.
template <class T>
concept Layer = std::is_invocable_r_v<Tensor, T&, const Tensor&>;

/// Layers applied in turn. Their parameters are named by position, as in "2.weight".
///
///   nn::Sequential mlp{nn::Linear(784, 128), nn::Relu{}, nn::Linear(128, 10)};
class Sequential {
 public:
  Sequential() = default;
  Sequential(Sequential&&) noexcept = default;
  Sequential& operator=(Sequential&&) noexcept = default;

  template <Layer... Layers>
    requires(!(sizeof...(Layers) == 1 && (std::same_as<Layers, Sequential> && ...)))
  Sequential(Layers... layers) {
    (push_back(std::move(layers)), ...);
  }

  template <Layer T>
  void push_back(T layer) {
    layers_.push_back(std::make_unique<Holder<T>>(std::move(layer)));
  }

  std::size_t size() const { return layers_.size(); }

  /// The layer at a position. Throws unless it is a T.
  template <Layer T>
  T& get(std::size_t position) {
    auto* holder = dynamic_cast<Holder<T>*>(&at(position));
    if (holder == nullptr) fail_type(position);
    return holder->contents.layer;
  }
  template <Layer T>
  const T& get(std::size_t position) const {
    return const_cast<Sequential&>(*this).get<T>(position);
  }

  Tensor operator()(const Tensor& x) const;
  void visit_fields(FieldVisitor& visit) { visit.walk(layers_); }

 private:
  struct AnyLayer {
    virtual ~AnyLayer() = default;
    virtual Tensor apply(const Tensor& x) const = 0;
    virtual void visit_fields(FieldVisitor& visit) = 0;
  };

  template <class T>
  struct Holder final : AnyLayer {
    static_assert(std::is_invocable_v<const T&, const Tensor&>,
                  "Reprise: a layer's operator() must be const. Write `Tensor operator()(const "
                  "Tensor& x) const`, and keep what a call changes in a Buffer.");

    /// The walk over fields enters this wrapper for every layer, so that `check_fields` finds what
    /// a lambda holds.
    struct Contents {
      T layer;

      void visit_fields([[maybe_unused]] FieldVisitor& visit) {
        // A struct that can be moved over but not copied over owns parameters, so it must list
        // them.
        constexpr bool kOwns = std::is_move_assignable_v<T> && !std::is_copy_assignable_v<T>;
        if constexpr (detail::Walkable<T> || kOwns) visit.walk(layer);
      }
    };

    explicit Holder(T&& held) : contents{std::move(held)} {}
    Tensor apply(const Tensor& x) const override { return contents.layer(x); }
    void visit_fields(FieldVisitor& visit) override { visit.walk(contents); }

    Contents contents;
  };

  AnyLayer& at(std::size_t position);
  [[noreturn]] static void fail_type(std::size_t position);

  detail::LayerList<std::unique_ptr<AnyLayer>> layers_;
};

// Ops as layers, to take their place in a Sequential.

struct Identity {
  Tensor operator()(const Tensor& x) const { return x; }
};
struct Relu {
  Tensor operator()(const Tensor& x) const { return relu(x); }
};
struct Gelu {
  Tensor operator()(const Tensor& x) const { return gelu(x); }
};
struct Tanh {
  Tensor operator()(const Tensor& x) const { return tanh(x); }
};
struct Sigmoid {
  Tensor operator()(const Tensor& x) const { return sigmoid(x); }
};
/// Keeps the first axis and merges the others.
struct Flatten {
  Tensor operator()(const Tensor& x) const { return flatten(x, 1); }
};
struct Dropout {
  double p = 0.5;
  REPRISE_FIELDS(p)

  Tensor operator()(const Tensor& x) const { return dropout(x, p); }
};

/// Drops whole channels of images [N, C, H, W], or of signals [N, C, L].
struct Dropout2d {
  double p = 0.5;
  REPRISE_FIELDS(p)

  Tensor operator()(const Tensor& x) const;
};
/// As `nn::Upsample({.scale_factor = 2})`.
struct Upsample {
  InterpolateOptions options;

  explicit Upsample(InterpolateOptions settings = {}) : options(std::move(settings)) {}
  void visit_fields(FieldVisitor& /*visit*/) {}

  Tensor operator()(const Tensor& x) const { return interpolate(x, options); }
};

}  // namespace reprise::nn

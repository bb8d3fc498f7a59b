// CRAT-Pred (Schmidt and others, 2022), with the parameter names of its PyTorch program.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <cstdint>
#include <span>
#include <vector>

#include "support/scene.h"

namespace examples::trajectory {

inline constexpr std::int64_t kWidth = 128;
inline constexpr std::int64_t kModes = 6;

/// One mode: from a scene's summary to a path of 30 positions in its frame.
struct Decoder {
  reprise::nn::Linear weight1{kWidth, kWidth}, weight2{kWidth, kWidth};
  reprise::nn::GroupNorm norm1{1, kWidth}, norm2{1, kWidth};
  reprise::nn::Linear output_fc{kWidth, 2 * kFutureSteps};
  REPRISE_FIELDS(weight1, norm1, weight2, norm2, output_fc)

  reprise::Tensor operator()(const reprise::Tensor& summary) const;
};

/// How the LSTM starts. The original draws a random state, in evaluation too.
enum class InitialState : std::uint8_t { random, zero };

struct Model {
  reprise::nn::Lstm encoder{3, kWidth, {.batch_first = true}};
  reprise::graph::CgConv gcn1{kWidth, {.edge_dim = 2, .batch_norm = true}};
  reprise::graph::CgConv gcn2{kWidth, {.edge_dim = 2, .batch_norm = true}};
  reprise::nn::MultiheadAttention attention{kWidth, 4};
  std::vector<Decoder> decoders = std::vector<Decoder>(kModes);

  /// What each scene's target knows of its scene, [scenes, 128].
  reprise::Tensor summarize(const Batch& batch, InitialState state) const;
  /// The paths of all modes, [scenes, 6, 30, 2], measured as the scenes' futures are.
  reprise::Tensor operator()(const Batch& batch, InitialState state) const;

  void visit_fields(reprise::FieldVisitor& visit);
};

/// First the whole network learns one mode. Then it is frozen, and the other five decoders learn.
enum class Phase : std::uint8_t { first, second };

/// Each phase needs a new optimizer. It leaves alone, without decay, whatever gets no gradient.
reprise::nn::Adam make_optimizer(const Model& model);

/// Sums over the scenes of a batch.
struct StepResult {
  reprise::Tensor loss;
  reprise::Tensor min_ade;  ///< Among the modes that the phase trains.
  REPRISE_FIELDS(loss, min_ade)
};

/// Forward, backward and update. Of each scene's modes, only the best one learns.
StepResult train_step(const Model& model, reprise::nn::Adam& adam, const Batch& batch, Phase phase,
                      InitialState state = InitialState::random,
                      const reprise::distributed::Group& group = {});
/// The training step of a rank whose batch has no scene: the other ranks still wait for it.
StepResult idle_step(const Model& model, reprise::nn::Adam& adam, Phase phase,
                     const reprise::distributed::Group& group);

}  // namespace examples::trajectory

// Draws the atoms and the bonds of made-up molecules.
#include "generate.h"

#include <reprise/reprise.h>

#include <vector>

namespace examples::gin {
namespace {

using namespace reprise;

constexpr std::int64_t kRing = 6;
constexpr std::int64_t kCommonKinds = 3;
constexpr std::int64_t kFewestAtoms = 10;
constexpr std::int64_t kMostAtoms = 26;

data::LabeledGraph molecule(bool is_active, const RandomOptions& random) {
  const auto below = [&](std::int64_t limit) {
    return randint({}, 0, limit, random).item<std::int64_t>();
  };
  const std::int64_t atoms = kFewestAtoms + below(kMostAtoms - kFewestAtoms + 1);
  std::vector<std::int64_t> kinds, bonded_to;
  for (std::int64_t atom = 0; atom < atoms - 1; ++atom) {
    kinds.push_back(below(kCommonKinds));
    bonded_to.push_back(atom < kRing ? (atom + 1) % kRing : below(atom));
  }
  kinds.back() = kCommonKinds;
  kinds.push_back(kCommonKinds + 1);
  bonded_to.push_back(is_active ? atoms - 2 : below(atoms - 2));
  return {.x = one_hot(tensor(kinds), kCommonKinds + 2),
          .edge_index = graph::to_undirected(stack({arange(atoms), tensor(bonded_to)})),
          .label = is_active ? 1 : 0};
}

}  // namespace

data::GraphDataset generate_molecules(std::int64_t count) {
  Generator generator(1);
  data::GraphDataset dataset{.name = "generated molecules", .class_names = {"inert", "active"}};
  for (std::int64_t i = 0; i < count; ++i) {
    dataset.graphs.push_back(molecule(i % 2 == 1, {.generator = &generator}));
  }
  return dataset;
}

}  // namespace examples::gin

// What a step's own C++ does between its ops: it branches, counts, rebinds, keeps and throws.
#pragma once

#include <random>

#include "properties/program.h"

namespace reprise::test {

/// A statement's habit follows from its text, so that it survives shrinking. Two of these that are
/// asked the same things answer the same.
class HostState {
 public:
  struct Interrupt {};

  void begin_call() { ++calls_; }
  void maybe_rebind(const Statement& statement, Tensor& captured);
  bool skips(const Statement& update);
  /// What takes the place of an op's result. It may throw an Interrupt.
  Tensor after(const Statement& statement, const Tensor& result, const Tensors& operands);

  /// The tensors that have outlived their calls.
  Tensors kept() const;

 private:
  bool one_in(unsigned count) { return engine_() % count == 0; }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): both runs of a program must draw the same.
  std::mt19937 engine_{1};
  int calls_ = 0;
  Tensors kept_;
  Tensor total_;
};

}  // namespace reprise::test

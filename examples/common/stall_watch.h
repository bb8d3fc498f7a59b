// Waiting for MPI ranks that do not answer.
#pragma once

#include <string>

#include "reprise/core/group.h"

namespace examples {

/// What an example does while it waits for ranks that do not answer.
class StallWatch {
 public:
  /// Says now and then who is missing. False once a signal asks for the end.
  bool on_stall(const reprise::distributed::Stall& stall, int rank, double timeout);

  /// Whether this rank has given up on the others.
  bool has_given_up() const { return has_given_up_; }
  /// Whether this rank has given up and no lower rank answered. It then saves and reports.
  bool is_first_survivor() const { return has_given_up_ && is_first_; }
  /// Why this rank gave up, for `metrics.stopped_by`.
  const std::string& cause() const { return cause_; }

 private:
  double said_at_ = 0;
  bool has_given_up_ = false, is_first_ = false;
  std::string cause_;
};

}  // namespace examples

// Anomaly detection: finds the op that makes the first NaN.
#pragma once

namespace reprise {

/// While it lives, the first op on this thread that makes a NaN out of operands without one throws,
/// with its name. A NaN that is only passed on, such as a gap in the labels, is let through.
///
/// It is for debugging: every operand is read on the host, and compiled steps run eagerly.
class [[nodiscard]] NanCheck {
 public:
  explicit NanCheck(bool active = true);
  ~NanCheck();
  NanCheck(const NanCheck&) = delete;
  NanCheck& operator=(const NanCheck&) = delete;

 private:
  bool previous_;
};

}  // namespace reprise

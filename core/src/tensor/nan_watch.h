// The per-launch half of NanCheck.
#pragma once

#include "reprise/core/detail/any_kernel.h"
#include "tensor/launch_site.h"

namespace reprise::detail {

/// Looks at one launch under NanCheck. Make it before the kernel runs, which may be in place.
class NanWatch {
 public:
  NanWatch(const LaunchSite& site, AnyKernel& kernel);

  /// Throws if the kernel has made a NaN.
  void check_results() const;

 private:
  LaunchSite site_;
  AnyKernel* kernel_;
  bool was_given_nan_ = false, was_given_infinity_ = false;
};

}  // namespace reprise::detail

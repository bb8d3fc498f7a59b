// Reading a small result later, so that a GPU need not wait for the host.
#pragma once

#include <memory>

#include "reprise/core/tensor.h"

namespace reprise {

namespace detail::cuda {
class Readback;
}

/// The values that a tensor of up to 256 bytes has now, on their way to the host. Where `item`
/// waits for all that a GPU has been given, `get` waits only for what came before:
///
///     Readback latest(step(batch));
///     if (earlier) std::cout << earlier->get().item() << '\n';  // The GPU has the next step.
///     earlier = latest;
class Readback {
 public:
  explicit Readback(const Tensor& x);

  /// On the CPU, and without a gradient. It throws if a kernel had met a bad index by then.
  Tensor get() const;

 private:
  Tensor host_;
  std::shared_ptr<detail::cuda::Readback> pending_;
};

}  // namespace reprise

#pragma once

#include <cudnn.h>

#include "probe.h"

/// A cuDNN descriptor that is yet to be set, as in REPRISE_CUDNN_DESCRIPTOR(Tensor).
#define REPRISE_CUDNN_DESCRIPTOR(Kind)                                   \
  ::reprise::test::create(REPRISE_VENDOR(cudnnCreate##Kind##Descriptor), \
                          REPRISE_VENDOR(cudnnDestroy##Kind##Descriptor))

namespace reprise::test {

class CudnnProbe : public Probe {
 protected:
  void SetUp() override {
    open("cudnn", CUDNN_MAJOR);
    if (IsSkipped()) return;
    handle = create(REPRISE_VENDOR(cudnnCreate), REPRISE_VENDOR(cudnnDestroy));
    require_success(REPRISE_VENDOR(cudnnSetStream)(handle.get(), stream));
  }

  std::shared_ptr<cudnnContext> handle;
};

}  // namespace reprise::test

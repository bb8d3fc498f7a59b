#include "common/harness.h"
#include "kernels/kernels.h"

int main(int argc, char** argv) {
  return bench::run(argc, argv, [] {
    bench::add_gemm_kernels();
    bench::add_conv_kernels();
    bench::add_sparse_kernels();
    bench::add_hub_kernels();
    bench::add_streaming_kernels();
  });
}

// Single ops, called eagerly through the public API.
#pragma once

namespace bench {

void add_conv_kernels();
void add_gemm_kernels();
void add_hub_kernels();
void add_sparse_kernels();
void add_streaming_kernels();

}  // namespace bench

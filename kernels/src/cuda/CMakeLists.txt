# Device code. It is a library of its own so that tests can also read it as PTX.
add_library(reprise_cuda_kernels OBJECT
  attention/attention_backward.cu
  attention/attention_forward.cu
  batch_norm.cu
  conv/direct.cu
  conv/staging.cu
  conv/tiled.cu
  elementwise.cu
  embedding.cu
  epilogue.cu
  fused_dropout.cu
  gated_sum.cu
  gather.cu
  gemm_fp32.cu
  gemm_tf32.cu
  group_norm.cu
  layer_norm.cu
  lstm/persistent.cu
  lstm/shift.cu
  lstm/stepwise.cu
  pooling.cu
  probes.cu
  random.cu
  reduce.cu
  rehearsal.cu
  scan.cu
  scatter.cu
  sddmm.cu
  segments.cu
  softmax.cu
  sort.cu
  spmm.cu
  strided_copy.cu
  transpose.cu
  update.cu
  upload.cu)
target_include_directories(reprise_cuda_kernels PRIVATE ../../include ..)
set_target_properties(reprise_cuda_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
reprise_set_flags(reprise_cuda_kernels)

# Host code. It sees the toolkit's headers and links none of its libraries.
target_sources(reprise_kernels PRIVATE
  $<TARGET_OBJECTS:reprise_cuda_kernels>
  availability.cpp
  check.cpp
  conv/choice.cpp
  conv/composed.cpp
  cublaslt.cpp
  cusparse.cpp
  faults.cpp
  lstm/choice.cpp
  lstm/fused.cpp
  products.cpp
  race.cpp
  ranges.cpp
  runtime.cpp
  tuner.cpp
  tuner_log.cpp
  vendor_library.cpp
  versions.cpp)
target_include_directories(reprise_kernels SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
if(REPRISE_WITH_CUDNN)
  target_sources(reprise_kernels PRIVATE conv/cudnn.cpp cudnn_library.cpp lstm/cudnn.cpp)
  target_include_directories(reprise_kernels SYSTEM PRIVATE ${REPRISE_CUDNN_INCLUDE_DIR})
else()
  target_sources(reprise_kernels PRIVATE conv/no_cudnn.cpp lstm/no_cudnn.cpp)
endif()
target_link_libraries(reprise_kernels PRIVATE ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json)
set_source_files_properties(vendor_library.cpp TARGET_DIRECTORY reprise_kernels PROPERTIES
  COMPILE_DEFINITIONS REPRISE_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")

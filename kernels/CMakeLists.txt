reprise_add_layer(kernels SOURCES
  src/device.cpp
  src/elementwise_layout.cpp
  src/fork.cpp
  src/settings.cpp
  src/system.cpp
  src/vocabulary.cpp
  src/cpu/attention.cpp
  src/cpu/batch_norm.cpp
  src/cpu/conv/dense.cpp
  src/cpu/conv/direct.cpp
  src/cpu/conv/lane_map.cpp
  src/cpu/conv/outliers.cpp
  src/cpu/conv/sparse.cpp
  src/cpu/conv/sparse_costs.cpp
  src/cpu/conv/sparse_layout.cpp
  src/cpu/conv/sparse_tiles.cpp
  src/cpu/conv/winograd.cpp
  src/cpu/conv/winograd_transforms.cpp
  src/cpu/elementwise.cpp
  src/cpu/elementwise_chain.cpp
  src/cpu/elementwise_loops.cpp
  src/cpu/embedding.cpp
  src/cpu/fused_dropout.cpp
  src/cpu/gated_sum.cpp
  src/cpu/gemm.cpp
  src/cpu/gemm_eigen.cpp
  src/cpu/gemm_highway.cpp
  src/cpu/group_norm.cpp
  src/cpu/indexing.cpp
  src/cpu/instruction_set.cpp
  src/cpu/layer_norm.cpp
  src/cpu/lstm.cpp
  src/cpu/lstm_backward.cpp
  src/cpu/lstm_forward.cpp
  src/cpu/pooling.cpp
  src/cpu/probes.cpp
  src/cpu/random.cpp
  src/cpu/reduce.cpp
  src/cpu/runtime.cpp
  src/cpu/segments.cpp
  src/cpu/softmax.cpp
  src/cpu/sort.cpp
  src/cpu/sparse.cpp
  src/cpu/thread_pool.cpp
  src/cpu/transpose.cpp
  src/cpu/update.cpp)
target_link_libraries(reprise_kernels PRIVATE hwy::hwy Eigen3::Eigen Threads::Threads)
set_source_files_properties(src/device.cpp PROPERTIES COMPILE_DEFINITIONS
                            REPRISE_BUILD_TYPE="$<CONFIG>")

if(REPRISE_WITH_CUDA)
  add_subdirectory(src/cuda)
  target_compile_definitions(reprise_kernels PUBLIC REPRISE_WITH_CUDA)
  if(BUILD_SHARED_LIBS)
    # The runtime is sealed in, so that a program starts without CUDA and may link another release.
    target_link_libraries(reprise_kernels PRIVATE CUDA::cudart_static)
    target_include_directories(reprise_kernels SYSTEM INTERFACE
                               "$<BUILD_INTERFACE:${CUDAToolkit_INCLUDE_DIRS}>")
  else()
    # The final link chooses the runtime: a program with the property REPRISE_EMULATED has its own.
    target_link_libraries(reprise_kernels INTERFACE
      $<$<NOT:$<BOOL:$<TARGET_PROPERTY:REPRISE_EMULATED>>>:CUDA::cudart_static>)
  endif()
else()
  target_sources(reprise_kernels PRIVATE src/no_cuda.cpp)
endif()
if(REPRISE_WITH_NCCL)
  target_sources(reprise_kernels PRIVATE src/cuda/nccl.cpp)
  target_include_directories(reprise_kernels SYSTEM PRIVATE ${REPRISE_NCCL_INCLUDE_DIR})
else()
  target_sources(reprise_kernels PRIVATE src/no_nccl.cpp)
endif()

# docs/testing.md describes the suite.
include(support/add_test.cmake)

if(REPRISE_WITH_CUDA)
  set(REPRISE_COVERAGE_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/launch_coverage)
  add_subdirectory(emulator)
  reprise_emulate_kernels(reprise_emulated_kernels OBJECTS_OF reprise_cuda_kernels)
  if(BUILD_SHARED_LIBS)
    # The shared layer holds the real runtime. An emulated program loads this copy ahead of it.
    add_library(reprise_kernels_twin SHARED
      $<TARGET_OBJECTS:reprise_kernels> $<TARGET_OBJECTS:reprise_cuda_kernels>)
    target_link_libraries(reprise_kernels_twin PUBLIC reprise::kernels
                                               PRIVATE reprise_emulator fmt::fmt hwy::hwy)
    reprise_limit_exports(reprise_kernels_twin)
    target_link_libraries(reprise_emulated_kernels INTERFACE reprise_kernels_twin)
  endif()
  set(vendor_calls cublasLtMatmul cusparseSpMM cusparseSDDMM)
  if(REPRISE_WITH_CUDNN)
    list(APPEND vendor_calls cudnnRNNForward cudnnRNNBackwardData_v8 cudnnRNNBackwardWeights_v8
         cudnnConvolutionForward cudnnConvolutionBackwardData cudnnConvolutionBackwardFilter)
  endif()
  reprise_add_launch_coverage(launch_coverage
    KERNELS reprise_emulated_kernels FOLDER ${REPRISE_COVERAGE_FOLDER} VENDOR_CALLS ${vendor_calls})
endif()
add_subdirectory(support)

add_subdirectory(kernels)
add_subdirectory(core)
add_subdirectory(nn)
add_subdirectory(graph)
add_subdirectory(properties)
add_subdirectory(data)
add_subdirectory(examples)
add_subdirectory(distributed)
add_subdirectory(explain)
add_subdirectory(package)
add_subdirectory(dev)
add_subdirectory(docs)
add_subdirectory(fuzz)

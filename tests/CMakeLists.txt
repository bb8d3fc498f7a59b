# docs/internals/testing.md describes the suite.
include(support/add_test.cmake)

# There are dozens of programs to link, and gold takes half the time.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=gold REPRISE_HAS_GOLD)
if(REPRISE_HAS_GOLD AND NOT REPRISE_FUZZ AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  add_link_options(-fuse-ld=gold)
endif()

if(REPRISE_WITH_CUDA)
  set(REPRISE_COVERAGE_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/launch_coverage)
  add_subdirectory(tools/emulator)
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
add_subdirectory(exact)
add_subdirectory(tools/doctor)
add_subdirectory(tools/dev)
add_subdirectory(package)
add_subdirectory(docs)
add_subdirectory(fuzz)

if(NOT REPRISE_WITH_CUDA)
  return()
endif()

reprise_add_test(probes CUDA_ONLY LIBRARIES reprise::nn SOURCES
  candidates_test.cpp
  cublaslt_test.cpp
  cusparse_test.cpp
  probe.cpp
  runtime_test.cpp)
target_include_directories(probes_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src)
target_include_directories(probes_test_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set_source_files_properties(candidates_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS REPRISE_WITH_CUDNN=$<BOOL:${REPRISE_WITH_CUDNN}>)
if(REPRISE_WITH_CUDNN)
  target_sources(probes_test_objects PRIVATE cudnn_conv_test.cpp cudnn_lstm_test.cpp)
  target_include_directories(probes_test_objects SYSTEM PRIVATE ${REPRISE_CUDNN_INCLUDE_DIR})
endif()

# The emulator has no cooperative launch, and takes a skipped barrier for a bug.
target_sources(probes_test PRIVATE launch_test.cu)
target_compile_options(probes_test PRIVATE -Xcompiler=-O0)
reprise_set_flags(probes_test)

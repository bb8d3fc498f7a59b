if(NOT REPRISE_WITH_CUDA)
  return()
endif()

reprise_add_test(probes CUDA_ONLY LIBRARIES reprise::nn SOURCES *.cpp EXCEPT cudnn_)
target_include_directories(probes_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src)
target_include_directories(probes_test_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(probes_test_objects PRIVATE
                           REPRISE_WITH_CUDNN=$<BOOL:${REPRISE_WITH_CUDNN}>)
if(REPRISE_WITH_CUDNN)
  reprise_add_unit(probes_test_objects cudnn_*.cpp)
  target_include_directories(probes_test_objects SYSTEM PRIVATE ${REPRISE_CUDNN_INCLUDE_DIR})
endif()

# The emulator has no cooperative launch, and takes a skipped barrier for a bug.
target_sources(probes_test PRIVATE launch_test.cu)
target_compile_options(probes_test PRIVATE -Xcompiler=-O0)
reprise_set_flags(probes_test)

reprise_add_layer(kernels)
target_link_libraries(reprise_kernels PRIVATE hwy::hwy Eigen3::Eigen Threads::Threads)
target_compile_definitions(reprise_kernels PRIVATE REPRISE_BUILD_TYPE="$<CONFIG>")

reprise_add_unit(reprise_kernels src/*.cpp src/cpu/runtime/*.cpp EXCEPT no_)
reprise_add_unit(reprise_kernels src/cpu/elementwise/*.cpp src/cpu/index/*.cpp src/cpu/reduce/*.cpp)
reprise_add_unit(reprise_kernels src/cpu/gemm/*.cpp src/cpu/sparse/*.cpp src/cpu/graph/*.cpp)
reprise_add_unit(reprise_kernels src/cpu/conv/*.cpp EXCEPT pooling) # A pruned `linear` uses it.
reprise_add_unit(reprise_kernels src/cpu/norm/*.cpp src/cpu/conv/pooling.cpp NOT_FOR_GCN)
foreach(folder attention recurrent)
  reprise_add_unit(reprise_kernels src/cpu/${folder}/*.cpp NOT_FOR_GCN)
endforeach()

if(NOT REPRISE_PORTABLE AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
                  OUTPUT_VARIABLE host_macros)
  if(host_macros MATCHES __AVX512VL__)
    target_compile_definitions(reprise_kernels PRIVATE REPRISE_HOST_TARGET=HWY_AVX3)
  elseif(host_macros MATCHES __AVX2__)
    target_compile_definitions(reprise_kernels PRIVATE REPRISE_HOST_TARGET=HWY_AVX2)
  endif()
endif()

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
  reprise_add_unit(reprise_kernels src/no_*.cpp OPTIONS ${REPRISE_PLUMBING})
endif()

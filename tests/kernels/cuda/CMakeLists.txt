if(NOT REPRISE_WITH_CUDA)
  return()
endif()

add_library(reprise_cuda_test_support STATIC)
reprise_add_unit(reprise_cuda_test_support gpu_launch.cpp operands.cpp)
target_link_libraries(reprise_cuda_test_support PUBLIC reprise_test_support)
# Some tests reach below the kernel layer's headers.
target_include_directories(reprise_cuda_test_support PUBLIC ${PROJECT_SOURCE_DIR}/kernels/src)
target_include_directories(reprise_cuda_test_support SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(reprise_cuda_test_support PRIVATE -O0)
reprise_set_flags(reprise_cuda_test_support)

reprise_add_test(cuda CUDA_ONLY LIBRARIES reprise_cuda_test_support reprise::nn
                 SOURCES *_test.cpp EXCEPT "machine|traffic|vendor_fault")
target_compile_definitions(cuda_test_objects PUBLIC REPRISE_WITH_CUDNN=$<BOOL:${REPRISE_WITH_CUDNN}>)

# These ask the emulator itself, so only the emulated twin has them.
reprise_add_unit(cuda_test_emulated machine_test.cpp traffic_test.cpp vendor_fault_test.cpp)
target_compile_options(cuda_test_emulated PRIVATE -O0)
reprise_set_flags(cuda_test_emulated)

# The products, attention and the LSTM are all that depends on the model of GPU.
set(products "*Gemm*:AttentionChoice.*:LstmChoice.*:Tuner.RacesTheRealCandidates*")
reprise_run_test(cuda.sm_90.emulated cuda_test_emulated DEVICE cuda LABELS emulated
                 FILTER ${products} ENVIRONMENT REPRISE_EMULATED_GPU=sm_90)

reprise_run_test(cuda.no_vendor_libraries.emulated cuda_test_emulated DEVICE cuda LABELS emulated
                 FILTER "ConvChoice.*" ENVIRONMENT REPRISE_EMULATED_MISSING=cublasLt,cusparse,cudnn)

# For sm_75 these compile to other code, with no cp.async. Linked before the library, their objects
# take the place of its own.
add_library(cuda_sm_75_kernels OBJECT)
reprise_add_unit(cuda_sm_75_kernels ${PROJECT_SOURCE_DIR}/kernels/src/cuda/gemm/*.cu
                 ${PROJECT_SOURCE_DIR}/kernels/src/cuda/recurrent/*.cu)
reprise_add_unit(cuda_sm_75_kernels ${PROJECT_SOURCE_DIR}/kernels/src/cuda/attention/*.cu)
target_include_directories(cuda_sm_75_kernels PRIVATE
  $<TARGET_PROPERTY:reprise_cuda_kernels,INCLUDE_DIRECTORIES>)
set_target_properties(cuda_sm_75_kernels PROPERTIES CUDA_ARCHITECTURES 75-virtual)
reprise_set_flags(cuda_sm_75_kernels)
reprise_emulate_kernels(cuda_sm_75_emulated_kernels OBJECTS_OF cuda_sm_75_kernels)
reprise_link_test(cuda_test_sm_75
  cuda_sm_75_kernels cuda_sm_75_emulated_kernels cuda_test_objects reprise_test_emulated)
set_target_properties(cuda_test_sm_75 PROPERTIES REPRISE_EMULATED ON)
reprise_run_test(cuda.sm_75.emulated cuda_test_sm_75 DEVICE cuda LABELS emulated
                 FILTER ${products} ENVIRONMENT REPRISE_EMULATED_GPU=sm_75)
reprise_run_test(cuda.sm_75_code.emulated cuda_test_sm_75 DEVICE cuda LABELS emulated
                 FILTER "TensorCores.*")

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME cuda.device_code COMMAND ${Python3_EXECUTABLE} -B -m unittest test_device_code
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set(objects "$<JOIN:$<TARGET_OBJECTS:reprise_cuda_kernels>,:>")
set_tests_properties(cuda.device_code PROPERTIES LABELS ptx ENVIRONMENT
  "REPRISE_CUDA_OBJECTS=${objects};REPRISE_PTXAS=${CUDAToolkit_BIN_DIR}/ptxas")

# A build that has cuDNN leaves its stand-ins out, and would not notice their signatures go stale.
set(kernels ${PROJECT_SOURCE_DIR}/kernels)
add_test(NAME cuda.no_cudnn
         COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -Werror
                 -Wmissing-$<IF:$<STREQUAL:${CMAKE_CXX_COMPILER_ID},GNU>,declarations,prototypes>
                 -I${kernels}/include -I${kernels}/src ${kernels}/src/cuda/conv/no_cudnn.cpp
                 ${kernels}/src/cuda/recurrent/no_cudnn.cpp)
set_tests_properties(cuda.no_cudnn PROPERTIES LABELS dev)

# Decides whether CUDA is built, and sets REPRISE_WITH_CUDA.

if(REPRISE_CUDA STREQUAL "AUTO")
  if(NOT CMAKE_CUDA_COMPILER)
    find_program(REPRISE_NVCC nvcc HINTS ENV CUDA_PATH ENV CUDA_HOME PATHS /usr/local/cuda
                 PATH_SUFFIXES bin)
    if(REPRISE_NVCC)
      set(CMAKE_CUDA_COMPILER ${REPRISE_NVCC})
    endif()
  endif()
  if(CMAKE_CUDA_COMPILER)
    set(REPRISE_WITH_CUDA ON)
  else()
    set(REPRISE_WITH_CUDA OFF)
  endif()
else()
  set(REPRISE_WITH_CUDA ${REPRISE_CUDA})
endif()
message(STATUS "Reprise: CUDA back end ${REPRISE_WITH_CUDA}")
if(NOT REPRISE_WITH_CUDA)
  return()
endif()

# A fixed list, never the build host's GPU: the binary is meant to travel.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT REPRISE_ALL_GPUS)
  set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

# cuDNN is optional, and only its headers are needed to build. This one is new in cuDNN 9.
find_path(REPRISE_CUDNN_INCLUDE_DIR cudnn_adv.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(REPRISE_CUDNN_INCLUDE_DIR)
  set(REPRISE_WITH_CUDNN ON)
else()
  set(REPRISE_WITH_CUDNN OFF)
endif()
message(STATUS "Reprise: cuDNN ${REPRISE_WITH_CUDNN}")

# Likewise NCCL, which carries tensors between GPUs.
find_path(REPRISE_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(REPRISE_NCCL_INCLUDE_DIR)
  set(REPRISE_WITH_NCCL ON)
else()
  set(REPRISE_WITH_NCCL OFF)
endif()
message(STATUS "Reprise: NCCL ${REPRISE_WITH_NCCL}")

# CMake 3.25.1 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

# Only the final link chooses a runtime; see kernels/CMakeLists.txt.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

# Part of Reprise's build, and also a project by itself, with Reprise installed or checked out:
#   cmake -S . -B <folder> -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=<prefix>
#   cmake -S . -B <folder> -DCMAKE_BUILD_TYPE=Release -DREPRISE_CHECKOUT=<checkout>
cmake_minimum_required(VERSION 3.25)
project(custom_kernel LANGUAGES CXX)

if(REPRISE_CHECKOUT)
  set(REPRISE_BUILD_EMULATOR ON)
  add_subdirectory(${REPRISE_CHECKOUT} reprise)
elseif(NOT TARGET reprise::reprise)
  find_package(reprise 0.1 REQUIRED OPTIONAL_COMPONENTS emulator)
endif()

# Object libraries, so that the same code can be linked to the CUDA runtime and to the emulator.
add_library(custom_kernel_host OBJECT gate.cpp main.cpp)
target_link_libraries(custom_kernel_host PUBLIC reprise::reprise)
# Without traps, GCC can vectorise the kernels' selects.
target_compile_options(custom_kernel_host PRIVATE -fno-trapping-math)
add_executable(custom_kernel)
target_link_libraries(custom_kernel PRIVATE custom_kernel_host)

get_target_property(definitions reprise::kernels INTERFACE_COMPILE_DEFINITIONS)
if("REPRISE_WITH_CUDA" IN_LIST definitions)
  enable_language(CUDA)
  # CMake 3.25.1 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None) # Linked below, to the program alone.
  find_package(CUDAToolkit REQUIRED)
  add_library(custom_kernel_device OBJECT gate.cu)
  target_include_directories(custom_kernel_device PRIVATE
    $<TARGET_PROPERTY:reprise::reprise,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(custom_kernel PRIVATE custom_kernel_device CUDA::cudart_static)
endif()

# The same program on the emulated GPU, which checks every access that the kernels make.
if(TARGET reprise::emulator)
  reprise_add_emulated_program(custom_kernel_emulated
                               KERNELS custom_kernel_device LIBRARIES custom_kernel_host)
endif()

# The GPU emulator; docs/internals/emulator.md is its manual.

function(reprise_set_emulator_flags target)
  reprise_set_flags(${target})
  # Unoptimised, it is too slow for the tests of a debug build. It also changes the rounding mode.
  target_compile_options(${target} PRIVATE -O3 -frounding-math -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# Translates PTX and runs it. It knows nothing of the CUDA runtime.
add_library(reprise_emulator_device STATIC)
foreach(folder device isa ptx)
  reprise_add_unit(reprise_emulator_device src/${folder}/*.cpp)
endforeach()
target_include_directories(reprise_emulator_device PUBLIC include src)
target_link_libraries(reprise_emulator_device PUBLIC fmt::fmt)
reprise_set_emulator_flags(reprise_emulator_device)

# Takes the place of the CUDA runtime. It is shared so that dlsym finds its doubles before the
# vendors' functions.
add_library(reprise_emulator SHARED)
reprise_add_unit(reprise_emulator src/*.cpp src/cudart/*.cpp src/runtime/*.cpp OPTIONS -O1)
reprise_add_unit(reprise_emulator src/vendor/*.cpp EXCEPT "cudnn_|lstm_|rnn_|nccl")
target_include_directories(reprise_emulator PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(reprise_emulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(reprise_emulator PRIVATE
  reprise_emulator_device Eigen3::Eigen ${CMAKE_DL_LIBS})
target_link_options(reprise_emulator
  PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map
  INTERFACE LINKER:--no-as-needed) # The archives that call it may follow it on the link line.
set_target_properties(reprise_emulator PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map
  BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR}) # Its dlopen searches this, not the program's path.
reprise_set_emulator_flags(reprise_emulator)

if(REPRISE_WITH_CUDNN)
  reprise_add_unit(reprise_emulator src/vendor/cudnn_*.cpp src/vendor/lstm_*.cpp src/vendor/rnn_*.cpp)
  target_include_directories(reprise_emulator SYSTEM PRIVATE ${REPRISE_CUDNN_INCLUDE_DIR})
  find_library(REPRISE_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9
               HINTS ${REPRISE_CUDNN_INCLUDE_DIR}/../lib ${CUDAToolkit_LIBRARY_DIR})
  if(REPRISE_CUDNN_LIBRARY)
    # cuDNN opens its own parts with dlopen, which is the emulator's.
    cmake_path(GET REPRISE_CUDNN_LIBRARY PARENT_PATH cudnn_folder)
    set_property(TARGET reprise_emulator APPEND PROPERTY BUILD_RPATH ${cudnn_folder})
  endif()
endif()

if(REPRISE_WITH_NCCL)
  reprise_add_unit(reprise_emulator src/vendor/nccl.cpp OPTIONS -O1)
  target_include_directories(reprise_emulator SYSTEM PRIVATE ${REPRISE_NCCL_INCLUDE_DIR})
endif()

add_executable(reprise-emulator-check tool/main.cpp)
target_link_libraries(reprise-emulator-check PRIVATE reprise_emulator_device)
set_target_properties(reprise-emulator-check PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
reprise_set_flags(reprise-emulator-check)

add_library(reprise::emulator ALIAS reprise_emulator)
add_executable(reprise::emulator-check ALIAS reprise-emulator-check)
set(installed reprise_emulator reprise-emulator-check)

if(BUILD_SHARED_LIBS)
  # The shared layer holds the real runtime. An emulated program loads this copy ahead of it.
  add_library(reprise_kernels_twin SHARED
    $<TARGET_OBJECTS:reprise_kernels> $<TARGET_OBJECTS:reprise_cuda_kernels>)
  add_library(reprise::kernels_twin ALIAS reprise_kernels_twin)
  target_link_libraries(reprise_kernels_twin PUBLIC reprise::kernels
                                             PRIVATE reprise_emulator fmt::fmt hwy::hwy)
  reprise_limit_exports(reprise_kernels_twin)
  list(APPEND installed reprise_kernels_twin)
endif()

include(program/emulator-functions.cmake)
reprise_emulate_kernels(reprise_emulated_kernels OBJECTS_OF reprise_cuda_kernels)
if(BUILD_SHARED_LIBS)
  target_link_libraries(reprise_emulated_kernels INTERFACE reprise_kernels_twin)
endif()

get_target_property(vendor_folders reprise_emulator BUILD_RPATH)
set_target_properties(reprise_emulator PROPERTIES INSTALL_RPATH "${vendor_folders}")
reprise_install_tool(emulator TARGETS ${installed}
                     FILES program/emulator-functions.cmake program/exact_by_default.cpp)

# reprise_add_launch_coverage(<fixture> KERNELS <name> FOLDER <folder> [VENDOR_CALLS <call>...])
#
# A CTest fixture whose last step, the test <fixture>, fails if a kernel of <name> or one of the
# calls never ran. Tests take part by requiring it and setting REPRISE_EMULATED_COVERAGE to <folder>.
function(reprise_add_launch_coverage fixture)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "KERNELS;FOLDER" "VENDOR_CALLS")
  get_target_property(list ${arg_KERNELS} REPRISE_KERNEL_LIST)
  add_test(NAME ${fixture}.reset COMMAND ${CMAKE_COMMAND} -E rm -rf ${arg_FOLDER})
  add_test(NAME ${fixture}
           COMMAND reprise-emulator-check coverage ${list} ${arg_FOLDER} ${arg_VENDOR_CALLS})
  set_tests_properties(${fixture}.reset PROPERTIES FIXTURES_SETUP ${fixture} LABELS emulated)
  set_tests_properties(${fixture} PROPERTIES FIXTURES_CLEANUP ${fixture} LABELS emulated)
endfunction()

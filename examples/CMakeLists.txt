# The target <name>_emulated, which is bin/emulated/<name> and is built only when asked for.
function(reprise_emulate_example name)
  if(NOT TARGET reprise::emulator)
    return()
  endif()
  if(NOT TARGET ${name}_emulated)
    reprise_add_emulated_program(${name}_emulated SOURCES ${name}/main.cpp LIBRARIES ${ARGN})
  endif()
  reprise_set_flags(${name}_emulated)
  set_target_properties(${name}_emulated PROPERTIES EXCLUDE_FROM_ALL ON OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/emulated)
endfunction()

# The library <name>_example holds everything but main(), so that benchmarks and tests run the very
# code that the program does. The CMakeLists.txt in an example's folder is for a copy of it.
function(reprise_add_example name)
  add_library(${name}_example STATIC)
  reprise_add_unit(${name}_example ${name}/*.cpp ${name}/support/*.cpp EXCEPT "main|config"
                   OPTIONS ${ARGN})
  target_link_libraries(${name}_example PUBLIC reprise_examples)
  reprise_set_flags(${name}_example)
  add_executable(${name} ${name}/main.cpp)
  target_link_libraries(${name} PRIVATE ${name}_example)
  target_link_options(${name} PRIVATE LINKER:--gc-sections) # See NOT_FOR_GCN.
  reprise_set_flags(${name})
  reprise_emulate_example(${name} ${name}_example)
  reprise_install_program(${name} reprise-${name} examples)
endfunction()

# Git logs each move of HEAD, so the commit is looked up again only after one.
execute_process(COMMAND git rev-parse --path-format=absolute --git-path logs/HEAD
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE head_log
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${head_log}")
  set(head_log "")
endif()
add_custom_command(OUTPUT commit.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=commit.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/write_commit.cmake
  DEPENDS ${head_log} ${PROJECT_SOURCE_DIR}/cmake/write_commit.cmake VERBATIM)

# What all the examples share. It is installed, so that a copy of one builds by itself.
add_library(reprise_examples STATIC ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
reprise_add_unit(reprise_examples common/*.cpp EXCEPT "early_stop|fingerprint|job|pretrained"
                 OPTIONS -O0)
reprise_add_unit(reprise_examples common/early_stop.cpp common/pretrained.cpp NOT_FOR_GCN OPTIONS -O0)
reprise_add_unit(reprise_examples common/job.cpp OPTIONS -O0) # It alone needs MPI.
reprise_add_unit(reprise_examples common/fingerprint.cpp)
target_include_directories(reprise_examples PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(reprise_examples
  PUBLIC reprise::reprise fmt::fmt
  PRIVATE reprise::distributed CLI11::CLI11 nlohmann_json::nlohmann_json)
reprise_set_flags(reprise_examples)
reprise_install_examples()

reprise_add_example(gcn ${REPRISE_PLUMBING})
if(NOT REPRISE_WHOLE_LIBRARY)
  return()
endif()

foreach(name gin gpt sparse_cnn text)
  reprise_add_example(${name} ${REPRISE_PLUMBING})
endforeach()
# These two make their batches in loops of their own.
reprise_add_example(trajectory)
reprise_add_example(runoff)
reprise_add_unit(runoff_example runoff/support/config*.cpp OPTIONS -O0)
target_link_libraries(runoff_example PRIVATE yaml-cpp::yaml-cpp)

add_subdirectory(custom_kernel)
reprise_set_flags(custom_kernel_host)
reprise_emulate_example(custom_kernel)

add_subdirectory(embed)
reprise_set_flags(embed)
reprise_emulate_example(embed Threads::Threads)

add_subdirectory(tutorial)
reprise_set_flags(tutorial)
reprise_emulate_example(tutorial)

# The README's program.
add_executable(quickstart quickstart/main.cpp)
target_link_libraries(quickstart PRIVATE reprise::reprise)
reprise_set_flags(quickstart)
reprise_emulate_example(quickstart)

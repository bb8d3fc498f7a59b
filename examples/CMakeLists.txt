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

# reprise_add_example(<name> SOURCES <file>...)
#
# The library <name>_example holds everything but main(), so that benchmarks and tests run the very
# code that the program does.
function(reprise_add_example name)
  cmake_parse_arguments(PARSE_ARGV 1 example "" "" "SOURCES")
  add_library(${name}_example STATIC ${example_SOURCES})
  target_link_libraries(${name}_example PUBLIC reprise_example_common)
  reprise_set_flags(${name}_example)
  add_executable(${name} ${name}/main.cpp)
  target_link_libraries(${name} PRIVATE ${name}_example)
  reprise_set_flags(${name})
  reprise_emulate_example(${name} ${name}_example)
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

add_library(reprise_example_common STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp
  common/command_line.cpp
  common/csv_flags.cpp
  common/fingerprint.cpp
  common/job.cpp
  common/process.cpp
  common/progress_bar.cpp
  common/report.cpp
  common/run_options.cpp
  common/run_record.cpp
  common/saved_model.cpp
  common/stall_watch.cpp
  common/stop_signals.cpp
  common/training_run.cpp)
target_include_directories(reprise_example_common PUBLIC .)
target_link_libraries(reprise_example_common
  PUBLIC reprise::reprise fmt::fmt
  PRIVATE reprise::distributed CLI11::CLI11 nlohmann_json::nlohmann_json)
reprise_set_flags(reprise_example_common)
# These run once, and optimising their header-only libraries would slow the first build.
set_source_files_properties(common/command_line.cpp common/report.cpp runoff/config.cpp
                            runoff/config_file.cpp PROPERTIES COMPILE_OPTIONS -O0)

reprise_add_example(gcn
  SOURCES gcn/dataset.cpp gcn/generate.cpp gcn/model.cpp gcn/program.cpp)

reprise_add_example(gin SOURCES gin/generate.cpp gin/model.cpp gin/program.cpp)

reprise_add_example(trajectory
  SOURCES
    trajectory/dataset.cpp
    trajectory/disk_cache.cpp
    trajectory/generate.cpp
    trajectory/metrics.cpp
    trajectory/model.cpp
    trajectory/options.cpp
    trajectory/picture.cpp
    trajectory/program.cpp
    trajectory/recording.cpp
    trajectory/scene.cpp
    trajectory/training.cpp)

reprise_add_example(runoff
  SOURCES
    runoff/columns.cpp
    runoff/config.cpp
    runoff/config_file.cpp
    runoff/evaluation.cpp
    runoff/finished_run.cpp
    runoff/generate.cpp
    runoff/hydrograph.cpp
    runoff/metrics.cpp
    runoff/model.cpp
    runoff/options.cpp
    runoff/output.cpp
    runoff/program.cpp
    runoff/scaler.cpp
    runoff/task.cpp
    runoff/training.cpp
    runoff/windows.cpp)
target_link_libraries(runoff_example PRIVATE yaml-cpp::yaml-cpp)

reprise_add_example(text
  SOURCES
    text/classes.cpp
    text/classifier.cpp
    text/corpus.cpp
    text/generate.cpp
    text/hold_out.cpp
    text/model.cpp
    text/options.cpp
    text/program.cpp
    text/training.cpp)

reprise_add_example(sparse_cnn
  SOURCES
    sparse_cnn/adaptive.cpp
    sparse_cnn/architecture.cpp
    sparse_cnn/images.cpp
    sparse_cnn/models.cpp
    sparse_cnn/options.cpp
    sparse_cnn/program.cpp)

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

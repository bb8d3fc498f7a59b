# Stands in for the download of utf8proc: a static target in the build, of the system's objects.
cmake_minimum_required(VERSION 3.25)

find_library(archive libutf8proc.a REQUIRED NO_CACHE)
execute_process(COMMAND ${CMAKE_AR} x ${archive} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                COMMAND_ERROR_IS_FATAL ANY)
file(GLOB objects ${CMAKE_CURRENT_BINARY_DIR}/*.o)
add_library(utf8proc STATIC ${objects})
set_target_properties(utf8proc PROPERTIES LINKER_LANGUAGE CXX)

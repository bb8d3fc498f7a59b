cmake_minimum_required(VERSION 3.25)
project(tutorial LANGUAGES CXX)

if(NOT TARGET reprise::reprise)  # It is there already in Reprise's own build.
  find_package(reprise 0.1 REQUIRED)
endif()

add_executable(tutorial main.cpp)
target_link_libraries(tutorial PRIVATE reprise::reprise)

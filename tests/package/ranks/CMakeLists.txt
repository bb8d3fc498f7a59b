# A user of the optional component.
cmake_minimum_required(VERSION 3.25)
project(ranks LANGUAGES CXX)

find_package(reprise REQUIRED COMPONENTS distributed)

add_executable(ranks main.cpp)
target_link_libraries(ranks PRIVATE reprise::distributed)

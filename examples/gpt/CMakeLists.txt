# To start from this example, copy its folder anywhere, and build it against an installed Reprise:
#   cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(gpt LANGUAGES CXX)

find_package(reprise 0.1 REQUIRED COMPONENTS examples)
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp support/*.cpp)
add_executable(gpt ${sources})
target_link_libraries(gpt PRIVATE reprise::examples fmt::fmt)

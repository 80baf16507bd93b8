cmake_minimum_required(VERSION 3.16)
project(cma C)

find_package(oxshmem REQUIRED)
add_library(cma MODULE cma.c)
target_link_libraries(cma PRIVATE oxshmem::plugin)

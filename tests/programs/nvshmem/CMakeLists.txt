# As a user of NVSHMEM would write it.
cmake_minimum_required(VERSION 3.18)
project(ring CUDA CXX)
find_package(NVSHMEM 3.0 REQUIRED HINTS $ENV{NVSHMEM_HOME}/lib/cmake/nvshmem)
add_executable(ring ../../../examples/nvshmem_ring.cu)
set_target_properties(ring PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(ring nvshmem::nvshmem_host nvshmem::nvshmem_device)

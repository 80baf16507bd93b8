# NVSHMEM's package, on oxshmem @VERSION@.
get_filename_component(_nvshmem_home "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(NVSHMEM_INCLUDE_DIR "${_nvshmem_home}/include")
set(NVSHMEM_LIBRARY_DIR "${_nvshmem_home}/lib")

if(NOT TARGET nvshmem::nvshmem_host)
  add_library(nvshmem::nvshmem_host SHARED IMPORTED)
  set_target_properties(nvshmem::nvshmem_host PROPERTIES
    IMPORTED_LOCATION "${NVSHMEM_LIBRARY_DIR}/@SONAME@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${NVSHMEM_INCLUDE_DIR}")
  # The device code is all in the headers.
  foreach(_nvshmem_name nvshmem_device nvshmem)
    add_library(nvshmem::${_nvshmem_name} INTERFACE IMPORTED)
    set_target_properties(nvshmem::${_nvshmem_name} PROPERTIES
      INTERFACE_LINK_LIBRARIES nvshmem::nvshmem_host)
  endforeach()
endif()

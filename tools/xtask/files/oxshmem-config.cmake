# find_package(oxshmem) gives the library oxshmem::oxshmem, the launcher oxshmem::oshrun, and
# oxshmem::plugin, which is for plugins and links nothing.

if(NOT TARGET oxshmem::oxshmem)
  # In two steps, because CMake drops `..` before it follows links.
  get_filename_component(_oxshmem_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_oxshmem_prefix "${_oxshmem_prefix}/../../@UP@" ABSOLUTE)

  add_library(oxshmem::oxshmem SHARED IMPORTED)
  set_target_properties(oxshmem::oxshmem PROPERTIES
    IMPORTED_LOCATION "${_oxshmem_prefix}/@LIBDIR@/@SONAME@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_oxshmem_prefix}/include")

  add_library(oxshmem::plugin INTERFACE IMPORTED)
  set_target_properties(oxshmem::plugin PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_oxshmem_prefix}/include")

  add_executable(oxshmem::oshrun IMPORTED)
  set_target_properties(oxshmem::oshrun PROPERTIES
    IMPORTED_LOCATION "${_oxshmem_prefix}/bin/oshrun")

  unset(_oxshmem_prefix)
endif()

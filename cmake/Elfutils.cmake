# Sets `elf_libraries` to libdw, libelf and the compressors: their archives if those link, and
# otherwise the shared libraries. Debian 13's libdw.a calls functions that no archive of its has.
pkg_check_modules(ELFUTILS REQUIRED libdw libelf)
find_library(DW_LIBRARY NAMES libdw.a dw HINTS ${ELFUTILS_LIBRARY_DIRS} REQUIRED)
find_library(ELF_LIBRARY NAMES libelf.a elf HINTS ${ELFUTILS_LIBRARY_DIRS} REQUIRED)
find_library(Z_LIBRARY NAMES libz.a z REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
set(elf_libraries ${DW_LIBRARY} ${ELF_LIBRARY} ${Z_LIBRARY} ${ZSTD_LIBRARY})

include(CheckFunctionExists)
block()
  set(CMAKE_REQUIRED_LIBRARIES ${elf_libraries})
  set(CMAKE_REQUIRED_QUIET ON)
  check_function_exists(dwarf_begin_elf ELFUTILS_ARCHIVES_LINK)
endblock()

if(NOT ELFUTILS_ARCHIVES_LINK)
  set(elf_libraries ${ELFUTILS_LINK_LIBRARIES} ${Z_LIBRARY} ${ZSTD_LIBRARY})
  list(TRANSFORM ELFUTILS_LINK_LIBRARIES APPEND .1 OUTPUT_VARIABLE sonames)
  set_property(GLOBAL PROPERTY FAULTLINE_SHARED_ELFUTILS ${sonames})
endif()

# Sets `elf_libraries` to libdw, libelf and the compressors: their archives if those link, and
# otherwise the shared libraries.
pkg_check_modules(ELFUTILS REQUIRED libdw libelf)
find_library(DW_LIBRARY NAMES libdw.a dw HINTS ${ELFUTILS_LIBRARY_DIRS} REQUIRED)
find_library(ELF_LIBRARY NAMES libelf.a elf HINTS ${ELFUTILS_LIBRARY_DIRS} REQUIRED)
find_library(Z_LIBRARY NAMES libz.a z REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
set(elf_libraries ${DW_LIBRARY} ${ELF_LIBRARY} ${Z_LIBRARY} ${ZSTD_LIBRARY})
set(elfutils_search "${CMAKE_CURRENT_LIST_DIR}/elfutils_search.c")

include(CheckCSourceCompiles)
block()
  set(CMAKE_REQUIRED_LIBRARIES ${elf_libraries})
  set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
  set(CMAKE_REQUIRED_QUIET ON)
  check_c_source_compiles("#include \"${elfutils_search}\"
    char dwarf_begin_elf(void); int main(void) { return dwarf_begin_elf(); }" ELFUTILS_LINKS_STATICALLY)
endblock()

if(ELFUTILS_LINKS_STATICALLY)
  add_library(elfutils_search STATIC "${elfutils_search}")
  target_link_libraries(elfutils_search PRIVATE faultline_flags)
  list(APPEND elf_libraries elfutils_search)
else()
  set(elf_libraries ${ELFUTILS_LINK_LIBRARIES} ${Z_LIBRARY} ${ZSTD_LIBRARY})
  list(TRANSFORM ELFUTILS_LINK_LIBRARIES APPEND .1 OUTPUT_VARIABLE sonames)
  set_property(GLOBAL PROPERTY FAULTLINE_SHARED_ELFUTILS ${sonames})
endif()

# Adds faultline-static, for ARM roots and binfmt_misc. It is one more link of the same objects.
option(FAULTLINE_STATIC "Build faultline-static too, if every library has an archive" ON)
if(NOT FAULTLINE_STATIC OR FAULTLINE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

find_library(CAPSTONE_ARCHIVE libcapstone.a HINTS ${CAPSTONE_LIBRARY_DIRS})
find_library(C_ARCHIVE libc.a)
foreach(library IN ITEMS CAPSTONE_ARCHIVE C_ARCHIVE DW_LIBRARY ELF_LIBRARY Z_LIBRARY ZSTD_LIBRARY
    JANSSON_LIBRARY)
  if(NOT "${${library}}" MATCHES "\\.a$" OR NOT ELFUTILS_LINKS_STATICALLY)
    message(WARNING "faultline-static is left out: it needs usable archives of capstone, elfutils, "
      "glibc, jansson, zlib and zstd. -DFAULTLINE_STATIC=OFF silences this.")
    return()
  endif()
endforeach()

add_executable(faultline-static "${PROJECT_SOURCE_DIR}/frontend/main.c"
  "${PROJECT_SOURCE_DIR}/frontend/static/loaded_libraries.c")
target_include_directories(faultline-static SYSTEM PRIVATE ${CAPSTONE_INCLUDEDIR})
target_link_libraries(faultline-static PRIVATE faultline_frontend ${CAPSTONE_ARCHIVE})
# A guest's addresses may be the host's own, so faultline must not lie at a fixed low one.
target_link_options(faultline-static PRIVATE -static-pie
  LINKER:--wrap=dlopen,--wrap=dlsym,--wrap=dlerror,--wrap=iconv_open,--wrap=getaddrinfo)

# Each start would relocate the tables of capstone's other architectures, so they are left out.
execute_process(COMMAND "${CMAKE_NM}" --undefined-only "${CAPSTONE_ARCHIVE}"
  OUTPUT_VARIABLE symbols ERROR_QUIET)
string(REGEX MATCHALL "[A-Za-z0-9]+_global_init" architectures "${symbols}")
list(TRANSFORM architectures REPLACE "_global_init" "")
list(REMOVE_DUPLICATES architectures)
list(REMOVE_ITEM architectures ARM AArch64)
foreach(name IN LISTS architectures)
  target_link_options(faultline-static PRIVATE
    LINKER:--defsym=${name}_global_init=abort,--defsym=${name}_option=abort)
endforeach()

# The name tells it that it is an interpreter with the flag P, on kernels too old to say so.
add_custom_command(TARGET faultline-static POST_BUILD
  COMMAND "${CMAKE_COMMAND}" -E create_symlink faultline-static faultline-binfmt-P
  WORKING_DIRECTORY "${PROJECT_BINARY_DIR}")

# Every shared library costs each start 0.1 to 0.6 ms, though few runs need debug info. So these
# are linked from their archives where the system has them, and capstone is loaded on first use.
include(../cmake/Elfutils.cmake)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_path(IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty REQUIRED)

pkg_check_modules(CAPSTONE REQUIRED capstone>=4)
load_on_first_use("${CAPSTONE_LINK_LIBRARIES}" arch/disassemble.c CAPSTONE_LIBRARY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/core/engine/")
add_subdirectory(engine)
add_library(faultline_core STATIC ${sources} $<TARGET_OBJECTS:faultline_engine>)
target_include_directories(faultline_core SYSTEM PRIVATE
  ${ELFUTILS_INCLUDE_DIRS} ${IBERTY_INCLUDE_DIR} ${CAPSTONE_INCLUDEDIR})
target_link_libraries(faultline_core
  PUBLIC faultline_flags
  PRIVATE ${elf_libraries} ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})

pkg_check_modules(JANSSON REQUIRED jansson)
find_library(JANSSON_LIBRARY NAMES libjansson.a jansson HINTS ${JANSSON_LIBRARY_DIRS} REQUIRED)
target_include_directories(faultline_core SYSTEM PUBLIC ${JANSSON_INCLUDE_DIRS})
target_link_libraries(faultline_core PUBLIC ${JANSSON_LIBRARY})
target_link_libraries(faultline_core PRIVATE $<LINK_ONLY:unicorn_internals>)

# stb_ds shifts bytes into the sign bit and indexes past a struct's last array, which GCC and Clang
# define but UBSan reports.
set_source_files_properties(base/containers.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift,bounds)
# These run at each call of an allocator or a string function. Reading two words that have just been
# written as one vector stalls the processor.
file(GLOB hook_sources tools/allocations/*.c tools/bounds/*.c tools/heap/*.c tools/uninit/*.c
  machine/function_hooks.c program/allocators/allocators.c program/strings/contracts.c)
set_source_files_properties(${hook_sources} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
if(FAULTLINE_SANITIZE)
  set_source_files_properties(base/arena.c PROPERTIES COMPILE_DEFINITIONS FAULTLINE_SANITIZED)
endif()

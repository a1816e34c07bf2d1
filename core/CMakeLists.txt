pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libelf libdw)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/core/engine/")
add_library(faultline_core STATIC ${sources})
target_link_libraries(faultline_core PUBLIC faultline_flags PRIVATE PkgConfig::ELFUTILS)

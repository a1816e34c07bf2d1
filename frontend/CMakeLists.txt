file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/frontend/(sdl/|main\\.c)")
add_library(faultline_frontend STATIC ${sources})
target_compile_definitions(faultline_frontend PRIVATE FAULTLINE_VERSION="${PROJECT_VERSION}")
target_include_directories(faultline_frontend SYSTEM PRIVATE ${IBERTY_INCLUDE_DIR})
target_link_libraries(faultline_frontend PUBLIC faultline_hle faultline_core PRIVATE ${IBERTY_LIBRARY})

add_executable(faultline main.c)
target_link_libraries(faultline PRIVATE faultline_frontend)
# Most of Unicorn is never called.
target_link_options(faultline PRIVATE LINKER:--gc-sections)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/frontend/(sdl/|main\\.c)")
add_library(faultline_frontend STATIC ${sources})
target_compile_definitions(faultline_frontend PRIVATE FAULTLINE_VERSION="${PROJECT_VERSION}")
target_include_directories(faultline_frontend SYSTEM PRIVATE ${IBERTY_INCLUDE_DIR})
target_link_libraries(faultline_frontend PUBLIC faultline_hle faultline_core PRIVATE ${IBERTY_LIBRARY})

# SDL2 is loaded when a window opens, so only its headers are needed here.
pkg_check_modules(SDL2 sdl2)
if(SDL2_FOUND)
  target_sources(faultline_frontend PRIVATE sdl/window.c)
  target_include_directories(faultline_frontend SYSTEM PRIVATE ${SDL2_INCLUDE_DIRS})
  target_link_libraries(faultline_frontend PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(faultline_frontend PRIVATE sdl/no_window.c)
endif()

add_executable(faultline main.c)
target_link_libraries(faultline PRIVATE faultline_frontend)
# Most of Unicorn is never called.
target_link_options(faultline PRIVATE LINKER:--gc-sections)

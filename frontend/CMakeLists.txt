file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/frontend/(sdl/|static/|main\\.c)")
add_library(faultline_frontend STATIC ${sources})
target_compile_definitions(faultline_frontend PRIVATE FAULTLINE_VERSION="${PROJECT_VERSION}")
target_include_directories(faultline_frontend SYSTEM PRIVATE ${IBERTY_INCLUDE_DIR})
target_link_libraries(faultline_frontend PUBLIC faultline_hle faultline_core PRIVATE ${IBERTY_LIBRARY})

# So that no other run pays for it, libedit is loaded when the debugger's console opens.
pkg_check_modules(EDIT REQUIRED libedit)
load_on_first_use("${pkgcfg_lib_EDIT_edit}" debugger/editor.c EDIT_LIBRARY)

# SDL2 is loaded when a window opens, so only its headers are needed here.
option(FAULTLINE_WINDOW "Offer --window, if SDL2's headers are there" ON)
pkg_check_modules(SDL2 sdl2)
add_library(faultline_no_window OBJECT sdl/no_window.c)
target_link_libraries(faultline_no_window PRIVATE faultline_flags)
if(FAULTLINE_WINDOW AND SDL2_FOUND)
  target_sources(faultline_frontend PRIVATE sdl/window.c)
  target_include_directories(faultline_frontend SYSTEM PRIVATE ${SDL2_INCLUDE_DIRS})
  target_link_libraries(faultline_frontend PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(faultline_frontend PRIVATE $<TARGET_OBJECTS:faultline_no_window>)
endif()

add_executable(faultline main.c)
target_link_libraries(faultline PRIVATE faultline_frontend)
# Most of Unicorn is never called. Nor are Criterion's tests, which would be dropped with it.
target_link_options(faultline_frontend INTERFACE
  $<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,unit_tests>>:LINKER:--gc-sections>)

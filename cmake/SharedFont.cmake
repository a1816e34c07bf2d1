# Makes the 3DS's shared font from a free one, and sets SHARED_FONT_SOURCE to the result.
find_file(SHARED_FONT_FILE DejaVuSans.ttf REQUIRED
  PATHS /usr/share/fonts /usr/local/share/fonts
  PATH_SUFFIXES truetype/dejavu dejavu-sans-fonts dejavu TTF
  DOC "The TrueType font that stands in for the 3DS's own")
pkg_check_modules(STB REQUIRED IMPORTED_TARGET stb)

add_executable(make_shared_font "${PROJECT_SOURCE_DIR}/tools/make_shared_font.c")
target_link_libraries(make_shared_font PRIVATE faultline_flags PkgConfig::STB m)

set(SHARED_FONT_SOURCE "${CMAKE_CURRENT_BINARY_DIR}/shared_font.c")
add_custom_command(OUTPUT "${SHARED_FONT_SOURCE}"
  COMMAND make_shared_font "${SHARED_FONT_FILE}" "${SHARED_FONT_SOURCE}"
  DEPENDS make_shared_font "${SHARED_FONT_FILE}"
  VERBATIM)

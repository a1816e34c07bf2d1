find_package(Threads REQUIRED)

include("${PROJECT_SOURCE_DIR}/cmake/SharedFont.cmake")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(faultline_hle STATIC ${sources} "${SHARED_FONT_SOURCE}")
target_link_libraries(faultline_hle PUBLIC faultline_core PRIVATE Threads::Threads ${Z_LIBRARY})

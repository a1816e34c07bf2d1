find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(faultline_hle STATIC ${sources})
target_link_libraries(faultline_hle PUBLIC faultline_core PRIVATE Threads::Threads)

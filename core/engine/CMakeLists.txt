include("${PROJECT_SOURCE_DIR}/cmake/Unicorn.cmake")

# Objects, because Unicorn's patched files call back into these.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  "${CMAKE_CURRENT_SOURCE_DIR}/*.c")
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(FILTER sources EXCLUDE REGEX "/engine/(ir|lift|x86)/")
endif()
add_library(faultline_engine OBJECT ${sources})
target_link_libraries(faultline_engine PRIVATE faultline_flags unicorn_internals)
# The engine only goes into programs. Its variables can then be reached without a table.
target_compile_options(faultline_engine PRIVATE -fPIE)

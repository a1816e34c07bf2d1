pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

set(FAULTLINE_UNIT_FILTER "" CACHE STRING "Build only the unit test files whose path matches this regex")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.c)
list(FILTER sources INCLUDE REGEX "${FAULTLINE_UNIT_FILTER}")
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE
  faultline_frontend faultline_hle faultline_core PkgConfig::CRITERION)
target_compile_definitions(unit_tests PRIVATE "ROM_DIR=\"${PROJECT_BINARY_DIR}/roms\"")

add_test(NAME unit COMMAND unit_tests)
add_test(NAME e2e COMMAND pytest-3 -n auto WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
set_tests_properties(e2e PROPERTIES ENVIRONMENT "FAULTLINE_BUILD=${PROJECT_BINARY_DIR}")

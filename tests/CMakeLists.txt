pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

set(FAULTLINE_UNIT_FILTER "" CACHE STRING "Build only the unit test files whose path matches this regex")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.c)
list(FILTER sources INCLUDE REGEX "${FAULTLINE_UNIT_FILTER}")
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE
  faultline_frontend faultline_hle faultline_core PkgConfig::CRITERION)
target_compile_definitions(unit_tests PRIVATE "ROM_DIR=\"${PROJECT_BINARY_DIR}/roms\"")

# Every build compiles the fuzz targets, and one that is instrumented for libFuzzer links them.
file(GLOB sources CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_targets OBJECT ${sources})
target_link_libraries(fuzz_targets PUBLIC faultline_frontend)
if(FAULTLINE_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()

if(FAULTLINE_SANITIZE)
  target_compile_definitions(unit_tests PRIVATE FAULTLINE_SANITIZED)
endif()
add_library(sanitizer_options OBJECT sanitizer_options.c)
foreach(program faultline unit_tests fuzzer)
  if(FAULTLINE_SANITIZE AND TARGET ${program})
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:sanitizer_options>)
  endif()
endforeach()

add_test(NAME unit COMMAND unit_tests)
add_test(NAME e2e COMMAND pytest-3 -n auto WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
set_tests_properties(e2e PROPERTIES ENVIRONMENT "FAULTLINE_BUILD=${PROJECT_BINARY_DIR}")

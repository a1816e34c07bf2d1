add_executable(measure EXCLUDE_FROM_ALL measure.c)
target_link_libraries(measure PRIVATE faultline_flags)
set_target_properties(measure PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_guest_programs(programs ${ROM_LINUX_PORTS} native)
add_custom_target(benchmarks DEPENDS ${ROM_OUTPUTS})
add_dependencies(benchmarks measure runtime-3ds)

add_executable(measure EXCLUDE_FROM_ALL measure.c)
target_link_libraries(measure PRIVATE faultline_flags)
add_executable(time_travel EXCLUDE_FROM_ALL time_travel.c)
target_link_libraries(time_travel PRIVATE faultline_hle)
set_target_properties(measure time_travel PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_guest_programs(programs ${ROM_LINUX_PORTS} native)
add_custom_target(benchmarks DEPENDS ${ROM_OUTPUTS})
add_dependencies(benchmarks measure runtime-3ds)

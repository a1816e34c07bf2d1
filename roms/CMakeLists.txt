set(ROM_DIR "${CMAKE_CURRENT_BINARY_DIR}")

# Builds the 3DS runtime, and sets ROM_3ds_FLAGS, ROM_3ds_LINK and ROM_3ds_DEPENDS to use it.
include(3ds/CMakeLists.txt)

add_guest_programs(linux ${ROM_LINUX_PORTS})
add_guest_programs(crashes ${ROM_LINUX_PORTS})
add_guest_programs(tools ${ROM_LINUX_PORTS})
add_guest_programs(semihosting ${ROM_SEMIHOSTING_PORTS})
add_guest_programs(3ds 3ds)
add_custom_target(roms ALL DEPENDS ${ROM_OUTPUTS})

# The benchmarks are built with the same runtime.
add_custom_target(runtime-3ds DEPENDS ${ROM_3ds_DEPENDS})
add_dependencies(roms runtime-3ds)
return(PROPAGATE ROM_3ds_FLAGS ROM_3ds_LINK ROM_3ds_DEPENDS)

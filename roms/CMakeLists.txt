include("${PROJECT_SOURCE_DIR}/cmake/GuestPrograms.cmake")

set(ROM_DIR "${CMAKE_CURRENT_BINARY_DIR}")

# Builds the 3DS runtime, and sets ROM_3ds_FLAGS, ROM_3ds_LINK and ROM_3ds_DEPENDS to use it.
file(GLOB runtime CONFIGURE_DEPENDS 3ds/CMakeLists.txt)
include(3ds/CMakeLists.txt OPTIONAL)

add_guest_programs(linux ${ROM_LINUX_PORTS})
add_guest_programs(crashes ${ROM_LINUX_PORTS})
add_guest_programs(3ds 3ds)
add_custom_target(roms ALL DEPENDS ${ROM_OUTPUTS})

write_guest_compile_commands()

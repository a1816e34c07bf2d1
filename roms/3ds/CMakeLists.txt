# The runtime that our 3DS ROMs link against. roms/CMakeLists.txt builds the ROMs themselves.
set(runtime_source "${CMAKE_CURRENT_LIST_DIR}/runtime")
set(runtime_output "${ROM_DIR}/3ds-runtime")
file(MAKE_DIRECTORY "${runtime_output}")

set(ROM_3ds_FLAGS -march=armv6k -mtune=mpcore -marm -mfpu=vfp -mfloat-abi=hard -mtp=soft -D__3DS__)

file(GLOB sources CONFIGURE_DEPENDS "${runtime_source}/*.c" "${runtime_source}/*.S")
set(objects)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(object "${runtime_output}/${name}.o")
  add_custom_command(OUTPUT "${object}"
    COMMAND ${ROM_3ds_CC} ${ROM_3ds_FLAGS} -O2 -g -Wall -Wextra -ffunction-sections
      "-I${PROJECT_SOURCE_DIR}" -c -o "${object}" "${source}"
    DEPENDS "${source}" "${runtime_source}/ctr.h" "${runtime_source}/internal.h"
    VERBATIM)
  list(APPEND objects "${object}")
  if(source MATCHES "\\.c$")
    record_for_lint("${source}" 3ds ${ROM_3ds_FLAGS} "-I${PROJECT_SOURCE_DIR}")
  endif()
endforeach()

set(ROM_3ds_LINK -nostartfiles -T "${runtime_source}/layout.ld" -Wl,--gc-sections
  -Wl,-z,max-page-size=4096 -Wl,-z,noexecstack ${objects} -lm)
set(ROM_3ds_DEPENDS ${objects} "${runtime_source}/layout.ld")

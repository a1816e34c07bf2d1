# Unpacks, patches and adds Unicorn. Its aarch64 target decodes ARM and Thumb as well.
set(FAULTLINE_UNICORN_ARCHIVE "" CACHE FILEPATH "Unicorn's release archive, for an offline build")

set(unicorn_source "${PROJECT_BINARY_DIR}/unicorn/source")
file(GLOB unicorn_patches CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/core/engine/patches/*.patch")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${unicorn_patches})

set(patch_digests "")
foreach(patch IN LISTS unicorn_patches)
  file(SHA256 "${patch}" digest)
  string(APPEND patch_digests "${digest}")
endforeach()
string(SHA256 patch_digests "${patch_digests}")

if(NOT EXISTS "${unicorn_source}/patched-${patch_digests}")
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/fetch-unicorn" ${FAULTLINE_UNICORN_ARCHIVE}
    OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE_RECURSE "${unicorn_source}")
  file(MAKE_DIRECTORY "${unicorn_source}")
  execute_process(COMMAND tar --extract --touch --no-same-owner --strip-components=1 --file "${archive}"
    WORKING_DIRECTORY "${unicorn_source}" COMMAND_ERROR_IS_FATAL ANY)
  foreach(patch IN LISTS unicorn_patches)
    execute_process(COMMAND patch --strip=1 --silent --input "${patch}"
      WORKING_DIRECTORY "${unicorn_source}" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  file(TOUCH "${unicorn_source}/patched-${patch_digests}")
endif()

set(UNICORN_ARCH aarch64 CACHE STRING "" FORCE)
set(UNICORN_BUILD_TESTS OFF CACHE BOOL "" FORCE)
set(UNICORN_INSTALL OFF CACHE BOOL "" FORCE)
set(UNICORN_LEGACY_STATIC_ARCHIVE OFF CACHE BOOL "" FORCE)
set(BUILD_SHARED_LIBS OFF CACHE BOOL "" FORCE)
add_subdirectory("${unicorn_source}" "${PROJECT_BINARY_DIR}/unicorn/build" EXCLUDE_FROM_ALL)

target_include_directories(aarch64-softmmu PRIVATE "${PROJECT_SOURCE_DIR}")
foreach(library unicorn unicorn-common aarch64-softmmu)
  # Debug info would double the build time. Most of the code is never called, and each of its
  # pointer tables would cost relocations at every start.
  target_compile_options(${library} PRIVATE
    -w -g0 -ffunction-sections -fdata-sections -fvisibility=hidden -fno-strict-aliasing -fwrapv)
  # zlib has a function of this name too.
  target_compile_options(${library} PRIVATE "-Dcrc32(sum,data,size)=unicorn_crc32(sum,data,size)")
endforeach()

# They refer to each other in a circle, which the group below resolves.
set_target_properties(unicorn aarch64-softmmu PROPERTIES INTERFACE_LINK_LIBRARIES "" LINK_LIBRARIES "")

# What a file of ours needs in order to include Unicorn's inner headers.
add_library(unicorn_internals INTERFACE)
get_target_property(unicorn_options aarch64-softmmu COMPILE_OPTIONS)
get_target_property(unicorn_includes aarch64-softmmu INCLUDE_DIRECTORIES)
list(REMOVE_ITEM unicorn_includes "${PROJECT_SOURCE_DIR}")
list(FILTER unicorn_options INCLUDE REGEX "^-I")
list(TRANSFORM unicorn_options REPLACE "^-I" "")
target_include_directories(unicorn_internals SYSTEM INTERFACE ${unicorn_includes} ${unicorn_options})
target_compile_definitions(unicorn_internals INTERFACE NEED_CPU_H)
target_compile_options(unicorn_internals INTERFACE -fno-strict-aliasing -fwrapv)
set(unicorn_libraries aarch64-softmmu unicorn unicorn-common)
if(FAULTLINE_PLAIN_BUILD)
  list(TRANSFORM unicorn_libraries REPLACE "^unicorn$" "unicorn-static")
  list(TRANSFORM unicorn_libraries REPLACE ".+" "${FAULTLINE_PLAIN_BUILD}/unicorn/build/lib\\0.a")
endif()
list(JOIN unicorn_libraries "," unicorn_libraries)
target_link_libraries(unicorn_internals INTERFACE "$<LINK_GROUP:RESCAN,${unicorn_libraries}>" m)

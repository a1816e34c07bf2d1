cmake_minimum_required(VERSION 3.25)
project(faultline VERSION 0.1.0 LANGUAGES C)

option(FAULTLINE_TESTS "Build the tests, ROMs and benchmarks (needs ARM cross compilers)" ON)
option(FAULTLINE_WERROR "Treat compiler warnings as errors" OFF)
set(FAULTLINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(FAULTLINE_PLAIN_BUILD "" CACHE PATH "Another build, whose Unicorn and ROMs this one borrows")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

find_package(PkgConfig REQUIRED)

# Hashing paths relative to the checkout lets separate checkouts share their cached objects.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_C_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 "${CCACHE}")
endif()

# What all of our own source is compiled with.
add_library(faultline_flags INTERFACE)
target_include_directories(faultline_flags INTERFACE "${PROJECT_SOURCE_DIR}")
# Nothing of ours is interposed, and saying so lets the compiler inline and call directly.
target_compile_options(faultline_flags INTERFACE -fvisibility=hidden)
target_compile_definitions(faultline_flags INTERFACE _GNU_SOURCE)
target_compile_options(faultline_flags INTERFACE -Wall -Wextra $<$<BOOL:${FAULTLINE_WERROR}>:-Werror>)
if(FAULTLINE_SANITIZE)
  target_compile_options(faultline_flags INTERFACE
    -fsanitize=${FAULTLINE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # Clang's check rejects NULL + 0, the end of an empty array, though both compilers define it.
  target_compile_options(faultline_flags INTERFACE -fno-sanitize=pointer-overflow)
  # From Clang 17 on, this one reads the bytes before a called function, which generated code lacks.
  target_compile_options(faultline_flags INTERFACE $<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
  target_link_options(faultline_flags INTERFACE -fsanitize=${FAULTLINE_SANITIZE})
endif()

include(cmake/LoadedLibraries.cmake)
add_subdirectory(core)
add_subdirectory(hle)
add_subdirectory(frontend)
include(cmake/Static.cmake)
add_subdirectory(packaging)

if(FAULTLINE_TESTS)
  enable_testing()
  if(FAULTLINE_PLAIN_BUILD)
    file(CREATE_LINK "${FAULTLINE_PLAIN_BUILD}/roms" "${PROJECT_BINARY_DIR}/roms" SYMBOLIC)
  else()
    include(cmake/GuestPrograms.cmake)
    add_subdirectory(roms)
    add_subdirectory(bench)
    write_guest_compile_commands()
  endif()
  add_subdirectory(tests)
endif()

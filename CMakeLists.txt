cmake_minimum_required(VERSION 3.25)
project(faultline VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

find_package(PkgConfig REQUIRED)

# What all of our own source is compiled with.
add_library(faultline_flags INTERFACE)
target_include_directories(faultline_flags INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(faultline_flags INTERFACE _GNU_SOURCE)
target_compile_options(faultline_flags INTERFACE -Wall -Wextra)

add_subdirectory(core)

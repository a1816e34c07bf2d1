find_package(Threads REQUIRED)

include("${PROJECT_SOURCE_DIR}/cmake/SharedFont.cmake")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(faultline_hle STATIC ${sources} "${SHARED_FONT_SOURCE}")
target_link_libraries(faultline_hle PUBLIC faultline_core PRIVATE Threads::Threads ${Z_LIBRARY})

# The GPU must draw the same bytes everywhere, so no multiplication may fuse with an addition. Its
# stages are compiled a second time for AVX2: see horizon/gpu/common/simd.h.
file(GLOB_RECURSE gpu_stages CONFIGURE_DEPENDS horizon/gpu/*.c)
list(FILTER gpu_stages EXCLUDE REGEX "/horizon/gpu/(common/|commands/|render/host)")
set_property(SOURCE ${gpu_stages} PROPERTY COMPILE_OPTIONS -ffp-contract=off -fno-math-errno)
if(NOT FAULTLINE_SANITIZE)
  set_property(SOURCE ${gpu_stages} APPEND PROPERTY COMPILE_OPTIONS -O3)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_library(faultline_gpu_avx2 OBJECT ${gpu_stages})
  target_link_libraries(faultline_gpu_avx2 PRIVATE faultline_flags)
  target_compile_definitions(faultline_gpu_avx2 PRIVATE GPU_AVX2)
  target_compile_options(faultline_gpu_avx2 PRIVATE -mavx2)
  target_sources(faultline_hle PRIVATE $<TARGET_OBJECTS:faultline_gpu_avx2>)
endif()

# libcurl is loaded when a 3DS program makes its first HTTP request, so only its headers are needed.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
target_include_directories(faultline_hle SYSTEM PRIVATE ${CURL_INCLUDE_DIR})

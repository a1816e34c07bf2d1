# Shared libraries that are loaded on first use, so that other runs do not pay for them. They are
# known by soname, not by path, as an installed copy runs on other machines.

# Defines `macro` in `source` as the name to pass to dlopen for the library at `path`. The tarball
# carries the library, and the .deb depends on it.
function(load_on_first_use path source macro)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${path}"
    OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  if(NOT headers MATCHES "SONAME +([^ \n]+)")
    message(FATAL_ERROR "${path} is not a shared library")
  endif()
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS "${macro}=\"${CMAKE_MATCH_1}\"")
  cmake_path(REPLACE_FILENAME path ${CMAKE_MATCH_1})
  set_property(GLOBAL APPEND PROPERTY FAULTLINE_LOADED_LIBRARIES "${path}")
endfunction()

# What `cmake --install` installs, and the .deb and the tarball that CPack makes of it.
include(GNUInstallDirs)

add_executable(make_manual "${PROJECT_SOURCE_DIR}/tools/make_manual.c")
target_link_libraries(make_manual PRIVATE faultline_frontend)

function(install_from_template template destination name)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${template}")
  add_custom_command(OUTPUT "${output}"
    COMMAND make_manual "${CMAKE_CURRENT_SOURCE_DIR}/${template}" "${output}"
    DEPENDS make_manual ${template}
    VERBATIM)
  install(FILES "${output}" DESTINATION "${destination}" RENAME ${name})
  set(manuals ${manuals} "${output}" PARENT_SCOPE)
endfunction()

install_from_template(faultline.1 ${CMAKE_INSTALL_MANDIR}/man1 faultline.1)
install_from_template(completion.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions faultline)
install_from_template(completion.zsh ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions _faultline)
add_custom_target(manuals ALL DEPENDS ${manuals})

install(TARGETS faultline COMPONENT program)
if(TARGET faultline-static)
  install(TARGETS faultline-static)
  install(FILES "${PROJECT_BINARY_DIR}/faultline-binfmt-P" TYPE BIN)
  # Not in lib/binfmt.d, where they would take over from another emulator at the next boot.
  install(CODE "set(bin \"${CMAKE_INSTALL_BINDIR}\")\nset(data \"${CMAKE_INSTALL_DATADIR}\")")
  install(SCRIPT Registrations.cmake)
endif()
install(FILES ../README.md ../CHANGELOG.md ../LICENSE TYPE DOC OPTIONAL)
install(DIRECTORY ../docs TYPE DOC)

# The licences of what is compiled in, or comes in the tarball.
set(licences "${CMAKE_INSTALL_DOCDIR}/licences")
install(FILES "${PROJECT_BINARY_DIR}/unicorn/source/COPYING" DESTINATION ${licences} RENAME unicorn)
foreach(package fonts-dejavu-core libbsd-dev libc6 libcapstone-dev libdw-dev libedit-dev libiberty-dev
    libjansson-dev libstb-dev libxxhash-dev libzstd-dev zlib1g-dev)
  file(REAL_PATH "/usr/share/doc/${package}/copyright" copyright)
  string(REGEX REPLACE "-(dev|core)$" "" name ${package})
  install(FILES "${copyright}" DESTINATION ${licences} RENAME ${name} OPTIONAL)
endforeach()

# The tarball cannot depend on packages, so it carries the libraries that are loaded on first use.
# SDL2 is left to the system, as it is of no use without a desktop's libraries.
set(private_libraries lib/faultline)
get_property(loaded GLOBAL PROPERTY FAULTLINE_LOADED_LIBRARIES)
# Debian's libedit needs this one, which a bare system lacks.
find_library(BSD_LIBRARY libbsd.so.0)
if(BSD_LIBRARY)
  set(libbsd "${BSD_LIBRARY}")
endif()
get_property(shared_elfutils GLOBAL PROPERTY FAULTLINE_SHARED_ELFUTILS)
foreach(library IN LISTS loaded libbsd shared_elfutils)
  file(REAL_PATH "${library}" real)
  cmake_path(GET library FILENAME soname)
  install(FILES "${real}" DESTINATION ${private_libraries} RENAME ${soname}
    COMPONENT bundle EXCLUDE_FROM_ALL)
endforeach()

# Only the tarball's copy looks for libraries beside itself. Unlike a RUNPATH, an RPATH also serves
# the libraries that those need.
add_executable(faultline_bundled ../frontend/main.c)
target_link_libraries(faultline_bundled PRIVATE faultline_frontend)
target_link_options(faultline_bundled PRIVATE LINKER:--disable-new-dtags)
set_target_properties(faultline_bundled PROPERTIES
  OUTPUT_NAME faultline RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
  INSTALL_RPATH "$ORIGIN/../${private_libraries}" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS faultline_bundled DESTINATION bin COMPONENT bundle EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_SOURCE_DIR}/PerGenerator.cmake")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_SOURCE_DIR}/CompressManual.cmake")
set(CPACK_PACKAGE_FILE_NAME faultline-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
# dpkg wants an address, and the project has none: .invalid is reserved for saying so.
set(CPACK_PACKAGE_CONTACT "faultline maintainers <maintainers@faultline.invalid>"
  CACHE STRING "The .deb's Maintainer, as NAME <ADDRESS>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ARM emulator that explains crashes")
set(CPACK_PACKAGE_DESCRIPTION "Runs ARM programs for Linux and Nintendo 3DS homebrew with an exact stack
size, and reports each crash with its cause, source line and call chain.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# dpkg-shlibdeps sees only what is linked, not what is loaded on first use or run.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
list(TRANSFORM loaded REPLACE ".*/([^/]+)\\.so\\." "\\1")
list(JOIN loaded ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libsdl2-2.0-0, libcurl4 | libcurl4t64")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "afl++, gdb-multiarch")
include(CPack)

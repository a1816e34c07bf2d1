#!/bin/sh
# What a configure script does to an emulator: it starts many small dynamic programs, one by one.
# The arguments are a command that ends in a sysroot's path, to which a program's path is added.
# shellcheck disable=SC2145
set -e
for header in stdio stdlib string unistd errno fcntl limits signal; do
    echo "#include <$header.h>" >conftest.c
    "$@"/usr/bin/grep -c include conftest.c
    "$@"/usr/bin/sed 's/.*<\(.*\)\.h>/HAVE_\1_H/' conftest.c | "$@"/usr/bin/tr '[:lower:]' '[:upper:]'
    "$@"/usr/bin/expr "$header" : '\(...\)'
    "$@"/usr/bin/dash -c 'test -f conftest.c && echo yes'
    "$@"/usr/bin/rm -f conftest.c
done

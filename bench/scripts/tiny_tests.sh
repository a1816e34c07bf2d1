#!/bin/sh
# What a test suite does to an emulator: it runs many small programs once, each a file that is new.
# The arguments are a command that ends in a sysroot's path, to which a program's path is added.
# shellcheck disable=SC2145
set -e
for root; do :; done
here=$(realpath --relative-to="$root" .)
programs="basename cat cksum cut dirname expand factor fmt fold head md5sum nl od paste printf
    readlink seq sha1sum sum tac tail tsort unexpand uniq wc"
# shellcheck disable=SC2086
(cd "$root/usr/bin" && cp $programs "$OLDPWD")
echo 12 34 >./3
for program in $programs; do
    case $program in
    cut) "$@/$here/$program" -c2 3 ;;
    readlink) "$@/$here/$program" -m /3 ;;
    *) "$@/$here/$program" 3 ;;
    esac
done

// Loads the library argv[1] twice over and calls it; with another argument, passing null.
// rom: dynamic -O0
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library != NULL);
        int (*store)(int *) = dlsym(library, "plugin_store");
        int value = 0;
        CHECK(store(argc > 2 && round ? NULL : &value) == 0 && value == 41 &&
              dlclose(library) == 0);
    }
    return 0;
}

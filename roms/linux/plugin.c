// A library for plugin_host.
// rom: shared

static _Thread_local int calls = 40;

int plugin_store(int *where)
{
    *where = ++calls;
    return 0;
}

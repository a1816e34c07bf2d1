/* Uses thread-local variables, one of them widely aligned, under the usual runtime. */
// rom: armel armhf arm64 3ds -O1 -fno-inline

static __thread volatile int visits = 2;
static __thread _Alignas(64) volatile int history[4];

static int visit(void)
{
    history[2] = 7;
    return visits;
}

int main(void)
{
    return visit() != 2;
}

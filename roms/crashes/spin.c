/* Waits for a flag that nothing sets. */
// rom: armel armhf arm64 3ds

static volatile int ready;

static __attribute__((noipa)) int wait_until_ready(void)
{
    while (!ready) {
    }
    return 1;
}

int main(void)
{
    return wait_until_ready() + 1;
}

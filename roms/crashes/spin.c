/* Waits for a flag that nothing sets. It counts, as a 3DS run ends a loop that changes nothing. */
// rom: armel armhf arm64 3ds

static volatile int ready;

static __attribute__((noipa)) int wait_until_ready(void)
{
    unsigned rounds = 0;
    while (!ready)
        rounds++;
    return (int)(rounds % 2);
}

int main(void)
{
    return wait_until_ready() + 1;
}

/* An atomic addition compiled for ARMv8.1, or else in the form that checks the core first. */
// rom: arm64
// rom lse: -march=armv8.1-a

static int references;

static __attribute__((noipa)) int retain(void)
{
    return __atomic_fetch_add(&references, 1, __ATOMIC_ACQ_REL);
}

int main(void)
{
    return retain();
}

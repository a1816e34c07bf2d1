/* Calls the library that needs NEON. */
// rom: armel uses=neon_plugin -O1 -fno-inline

int mix_samples(void);

static int play(void)
{
    return mix_samples() + 1;
}

int main(void)
{
    return play() - 1;
}

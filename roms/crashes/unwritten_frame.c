/* Most of a frame is never written, so painting the stack would show room that is not there. */
// rom: armel armhf arm64 3ds

static __attribute__((noipa)) int receive(int length)
{
    volatile char packet[20000];
    packet[sizeof packet - 1] = (char)length;
    return packet[sizeof packet - 1];
}

int main(void)
{
    return receive(1) - 1;
}

/* ps:ps, the console's identity and its random numbers. Its ciphers need keys that we lack. */
#include "hle/horizon/services/services.h"

Result generate_random_bytes(Horizon *h, IpcRequest *request)
{
    const Value *buffer = &request->in[1];
    uint8_t chunk[4096];
    for (uint32_t done = 0; done < buffer->size; done += sizeof chunk) {
        size_t size = min_u64(buffer->size - done, sizeof chunk);
        host_entropy(h->run->host, chunk, size);
        device_write(h, buffer->address + done, chunk, size);
    }
    return RESULT_OK;
}

static const Command commands[] = {
    ANSWER(0x0a, GetLocalFriendCodeSeed, IN(), OUT(U64), FRIEND_CODE_SEED),
    ANSWER(0x0b, GetDeviceId, IN(), OUT(U32), DEVICE_ID),
    COMMAND(0x0d, GenerateRandomBytes, generate_random_bytes, IN(U32, BUFFER_W), OUT()),
};

const Service ps_service = {"ps:ps", COMMANDS(commands)};

/* Unpacks `message Node { string name = 1; repeated Node children = 2; }` with protobuf-c. */
#include "driver.h"

#include <protobuf-c/protobuf-c.h>

typedef struct Node {
    ProtobufCMessage base;
    char *name;
    size_t child_count;
    struct Node **children;
} Node;

static const ProtobufCMessageDescriptor node_descriptor;

static const ProtobufCFieldDescriptor fields[] = {
    {"name", 1, PROTOBUF_C_LABEL_OPTIONAL, PROTOBUF_C_TYPE_STRING, .offset = offsetof(Node, name)},
    {"children", 2, PROTOBUF_C_LABEL_REPEATED, PROTOBUF_C_TYPE_MESSAGE, offsetof(Node, child_count),
     offsetof(Node, children), .descriptor = &node_descriptor},
};

static const ProtobufCMessageDescriptor node_descriptor = {
    PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
    "Node",
    .sizeof_message = sizeof(Node),
    .n_fields = 2,
    .fields = fields,
    .n_field_ranges = 1,
    .field_ranges = (const ProtobufCIntRange[]){{1, 0}, {0, 2}},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    protobuf_c_message_free_unpacked(protobuf_c_message_unpack(&node_descriptor, NULL, size, data),
                                     NULL);
    return 0;
}

/* Loads YAML with LibYAML, and dumps it. Only the dumper is recursive. */
#include "driver.h"

#include <yaml.h>

static int discard(void *context, unsigned char *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    yaml_document_t document;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, data, size);
    if (yaml_parser_load(&parser, &document)) {
        yaml_emitter_initialize(&emitter);
        yaml_emitter_set_output(&emitter, discard, NULL);
        yaml_emitter_dump(&emitter, &document);
        yaml_emitter_delete(&emitter);
    }
    yaml_parser_delete(&parser);
    return 0;
}

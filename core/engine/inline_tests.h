/*
 * Probes that test something in generated code, and call back only if the test holds. A callback
 * comes before the instruction has changed anything, and again if the instruction is retried. It
 * may use engine_sync, and may have code retranslated.
 */
#pragma once

#include "core/engine/probes.h"

/* True has native code leave its block, so that the instruction is translated again. */
typedef bool TestCallback(void *context);

/*
 * It holds if `(value & mask) - start < count` for any lane, whatever the instruction's condition.
 */
typedef struct RegisterTest {
    bool is_vector;
    /* An integer register, of which SP is 31; or else a byte offset into Registers.vector. */
    unsigned place;
    unsigned lane_size, lanes; /* of a vector register: 4 or 8 bytes each */
    uint64_t mask, start, count;
    TestCallback *callback;
    void *context;
} RegisterTest;

void probes_test_register(Probes *probes, const RegisterTest *test);

enum {
    PAGE_FILTER_SIZE = 1 << 22
};

/*
 * For a write that starts in a page whose byte is set. Pages are numbered modulo the filter's size.
 */
void probes_on_write_to_page(Probes *probes, const uint8_t *filter, AccessCallback *callback,
                             void *context);

/* The registers that a function must preserve: r4 to r11 or x19 to x29, and d8 to d15. */
enum {
    FIRST_PRESERVED_ARM = 4,
    PRESERVED_INTEGERS_ARM = 8,
    FIRST_PRESERVED_A64 = 19,
    PRESERVED_INTEGERS_A64 = 11,
    FIRST_PRESERVED_FLOAT = 8,
    PRESERVED_FLOATS = 8,
    CALL_RECORDS = 1 << 15,
};

typedef struct CallRecord {
    GuestAddr sp, return_address; /* without the Thumb bit */
    GuestAddr target;             /* of a call through a register */
    uint64_t integers[PRESERVED_INTEGERS_A64];
    uint64_t floats[PRESERVED_FLOATS];
} CallRecord;

/* The latest call that was made with each SP. Calls on other stacks may take a record's place. */
typedef struct CallRecords {
    /* The latest return, until the place that it went to has been tested; without Thumb bits. */
    GuestAddr returned_from, returned_to;
    TestCallback *on_change;
    void *context;
    CallRecord by_sp[CALL_RECORDS];
} CallRecords;

static inline const CallRecord *call_record_for(const CallRecords *records, GuestAddr sp)
{
    return &records->by_sp[sp / 8 % CALL_RECORDS];
}

enum {
    NO_TARGET_REGISTER = 32
};

/* For a call: fills in its record. */
void probes_record_call(Probes *probes, CallRecords *records, unsigned target_register);
/* For a return: notes where it is and where it goes. */
void probes_record_return(Probes *probes, CallRecords *records);
/*
 * For the instruction after a call: calls `on_change` if a return has led here and the preserved
 * registers differ from the record for SP. The callback must see that the record is this call's.
 */
void probes_compare_with_call(Probes *probes, CallRecords *records);

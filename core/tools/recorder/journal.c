/* Encodes, compresses and reads back a journal's records. */
#include "core/tools/recorder/journal.h"

#include "core/base/clock.h"
#include "core/base/containers.h"
#include "core/base/populate.h"
#include "core/tools/recorder/short_records.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    FORMAT_VERSION = 1,
    FRAME_SIZE = 64 << 10, /* a frame ends with the record that passes this */
    MAX_FRAME_SIZE = 3 * MAX_RECORD_BYTES,
    MAX_NUMBER_BYTES = 10,
    PREFETCH_DISTANCE = 256,

    /* A file gets the usual level for as long as that takes no more than its share of the time. */
    USUAL_LEVEL = -1,
    HURRIED_LEVEL = -200,
    TIME_SHARES = 32,
    USUAL_FRAME_NS = 100000, /* the first has to be earned too */
    BYTES_WRITTEN_PER_NS = 2,
};

/* A skippable frame, so that zstd's own tools take the file. Its last byte is the version. */
static const uint8_t header[] = {0x5f, 0x2a, 0x4d, 0x18, 10,  0,   0,   0,   'f',
                                 'a',  'u',  'l',  't',  'l', 'i', 'n', 'e', FORMAT_VERSION};

typedef struct Frame {
    uint8_t *bytes;
    size_t size;
} Frame;

struct Journal {
    Frame *frames;
    size_t kept_bytes, forgotten_frames; /* of those in memory */
    uint8_t *tail;                       /* records that are in no frame yet */
    JournalSink *sink;
    void (*has_grown)(void *context); /* or NULL */
    void *context;
    int error;
    ZSTD_CCtx *compressor;
    uint8_t *packed;
    uint64_t hurry_until_ns;
    bool is_plain;              /* its frames are former tails, not compressed */
    uint8_t **spare_tails;      /* of forgotten frames; using them again saves page faults */
    RecentWrites recent_writes; /* in the tail */
    uint8_t short_write[MAX_SHORT_WRITE + 1]; /* the bytes of the one that was read last */

    Frame file;
    size_t last_part; /* the frame after its last header */
    bool damaged;     /* after the last of `frames`, as opposed to cut short */
    ZSTD_DCtx *decompressor;
    uint8_t *unpacked;
    size_t unpacked_frame; /* plus one */
};

Journal *journal_create(JournalSink *sink, void *context)
{
    Journal *journal = NEW(Journal);
    journal->sink = sink;
    journal->context = context;
    journal->hurry_until_ns = clock_ns(CLOCK_MONOTONIC) + (uint64_t)USUAL_FRAME_NS * TIME_SHARES;
    arrsetcap(journal->tail, 4 * (size_t)FRAME_SIZE);
    return journal;
}

Journal *journal_create_plain(void)
{
    Journal *journal = NEW(Journal);
    journal->is_plain = true;
    return journal;
}

void journal_on_growth(Journal *journal, void (*has_grown)(void *context), void *context)
{
    journal->has_grown = has_grown;
    journal->context = context;
}

static void free_frame(Journal *journal, Frame frame)
{
    if (!journal->is_plain)
        free(frame.bytes);
    else if (frame.bytes)
        arrput(journal->spare_tails, frame.bytes);
}

static bool map_file(Journal *journal, const char *path, Failure *failure)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(failure, errno == ENOENT ? STATUS_NO_SUCH_FILE : STATUS_CANNOT_LOAD, "%s: %s",
                    path, strerror(errno));
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size >= sizeof header)
        bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes != MAP_FAILED)
        journal->file = (Frame){bytes, status.st_size};
    if (bytes == MAP_FAILED || memcmp(bytes, header, sizeof header - 1) != 0)
        return fail(failure, STATUS_CANNOT_LOAD, "%s is not a recording; --record makes one", path);
    unsigned version = journal->file.bytes[sizeof header - 1];
    return version == FORMAT_VERSION ||
           fail(failure, STATUS_CANNOT_LOAD,
                "%s is a recording of version %u, and this faultline reads version %u", path,
                version, FORMAT_VERSION);
}

Journal *journal_open(const char *path, Failure *failure)
{
    Journal *journal = NEW(Journal);
    if (!map_file(journal, path, failure)) {
        journal_destroy(journal);
        return NULL;
    }
    const Frame *file = &journal->file;
    bool follows_header = false;
    for (size_t at = sizeof header, size; at < file->size; at += size) {
        size = ZSTD_findFrameCompressedSize(file->bytes + at, file->size - at);
        if (ZSTD_isError(size)) {
            journal->damaged = ZSTD_getErrorCode(size) != ZSTD_error_srcSize_wrong;
            break;
        }
        if (follows_header)
            journal->last_part = arrlenu(journal->frames);
        follows_header = size == sizeof header && memcmp(file->bytes + at, header, size) == 0;
        if (!follows_header)
            arrput(journal->frames, ((Frame){file->bytes + at, size}));
    }
    return journal;
}

void journal_destroy(Journal *journal)
{
    if (journal->file.bytes)
        munmap(journal->file.bytes, journal->file.size);
    for (size_t i = 0; !journal->file.bytes && i < arrlenu(journal->frames); i++)
        free_frame(journal, journal->frames[i]);
    for (size_t i = 0; i < arrlenu(journal->spare_tails); i++)
        arrfree(journal->spare_tails[i]);
    arrfree(journal->spare_tails);
    arrfree(journal->frames);
    arrfree(journal->tail);
    arrfree(journal->packed);
    arrfree(journal->unpacked);
    ZSTD_freeCCtx(journal->compressor);
    ZSTD_freeDCtx(journal->decompressor);
    free(journal);
}

/* Moves the tail into `packed`, and returns its size there. */
static size_t pack(Journal *journal)
{
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    bool hurried = journal->sink && start_ns < journal->hurry_until_ns;
    ZSTD_CCtx_setParameter(journal->compressor, ZSTD_c_compressionLevel,
                           hurried ? HURRIED_LEVEL : USUAL_LEVEL);
    size_t size = arrlenu(journal->tail);
    arrsetlen(journal->packed, ZSTD_compressBound(size));
    size_t packed_size = ZSTD_compress2(journal->compressor, journal->packed,
                                        arrlenu(journal->packed), journal->tail, size);
    if (ZSTD_isError(packed_size))
        fatal("cannot compress the recording: %s", ZSTD_getErrorName(packed_size));
    arrdeln(journal->tail, 0, size);

    /* Writing less saves time too, so what packs very well is never hurried. */
    uint64_t spent_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    uint64_t saved_ns = (size - min_u64(size, packed_size)) / BYTES_WRITTEN_PER_NS;
    if (!hurried && spent_ns > saved_ns)
        journal->hurry_until_ns += (spent_ns - saved_ns) * TIME_SHARES;
    return packed_size;
}

static void keep_tail(Journal *journal)
{
    const size_t size = arrlenu(journal->tail);
    arrput(journal->frames, ((Frame){journal->tail, size}));
    journal->kept_bytes += size;
    if (journal->has_grown)
        journal->has_grown(journal->context);
    journal->recent_writes = (RecentWrites){0};
    journal->tail = arrlenu(journal->spare_tails) ? arrpop(journal->spare_tails) : NULL;
    /* One large record must not make every tail that large in time. */
    if (arrcap(journal->tail) > 4 * max_u64(size, FRAME_SIZE))
        arrfree(journal->tail);
    if (!journal->tail) {
        arrsetcap(journal->tail, max_u64(size, FRAME_SIZE) + FRAME_SIZE / 4);
        populate(journal->tail, FRAME_SIZE);
    }
    stbds_header(journal->tail)->length = 0;
}

int journal_flush(Journal *journal)
{
    if (arrlenu(journal->tail) == 0)
        return journal->error;
    if (journal->is_plain) {
        keep_tail(journal);
        return 0;
    }
    if (!journal->compressor) {
        if (journal->sink)
            journal->error = journal->sink(journal->context, header, sizeof header);
        journal->compressor = alloc_checked(ZSTD_createCCtx());
        ZSTD_CCtx_setParameter(journal->compressor, ZSTD_c_checksumFlag, 1);
    }
    size_t size = pack(journal);
    if (!journal->sink) {
        arrput(journal->frames,
               ((Frame){memcpy(alloc_resize(NULL, size), journal->packed, size), size}));
        journal->kept_bytes += size;
    } else if (!journal->error) {
        journal->error = journal->sink(journal->context, journal->packed, size);
    }
    return journal->error;
}

static inline uint8_t *make_room(Journal *journal, size_t size)
{
    if (arrlenu(journal->tail) >= FRAME_SIZE)
        journal_flush(journal);
    uint8_t *at = arraddnptr(journal->tail, size);
    /* A host call waits for earlier stores, so these must not miss the cache. */
    __builtin_prefetch(at + size + PREFETCH_DISTANCE, 1);
    __builtin_prefetch(at + size + PREFETCH_DISTANCE + 64, 1);
    return at;
}

static void end_tail_at(Journal *journal, const uint8_t *end)
{
    stbds_header(journal->tail)->length = (size_t)(end - journal->tail);
}

uint8_t *journal_add(Journal *journal, RecordKind kind, const uint64_t *numbers, size_t count,
                     size_t size)
{
    uint8_t *at = make_room(journal, (count + 3) * MAX_NUMBER_BYTES + size + 1);
    at = put_uleb(put_uleb(at, kind), count);
    for (size_t i = 0; i < count; i++)
        at = put_uleb(at, numbers[i]);
    at = put_uleb(at, size);
    at[size] = 0;
    end_tail_at(journal, at + size + 1);
    return at;
}

void journal_add_call(Journal *journal, uint32_t thread, uint64_t instructions, uint16_t hash,
                      uint64_t r0_change)
{
    if (!journal->is_plain) {
        JOURNAL_ADD(journal, RECORD_RUN, 0, thread, instructions, RUN_CALLED_SYSTEM, hash,
                    r0_change, HASH_OF_CALL);
        return;
    }
    uint8_t *at = make_room(journal, SHORT_RECORD_ROOM);
    end_tail_at(journal, put_short_run(at, thread, instructions, hash, r0_change));
}

void journal_add_write(Journal *journal, GuestAddr address, const void *bytes, size_t size)
{
    if (!journal->is_plain || size > MAX_SHORT_WRITE) {
        memcpy(JOURNAL_ADD(journal, RECORD_WRITE, size, address), bytes, size);
        return;
    }
    uint8_t *start = make_room(journal, SHORT_RECORD_ROOM);
    struct RecentWrite *earlier = recent_write_to(&journal->recent_writes, address);
    const uint8_t *end = earlier->address == address && earlier->size == size && size
                             ? put_short_write(start, journal->tail, earlier, bytes)
                             : NULL;
    end_tail_at(journal, end ?: start);
    if (end)
        return;
    const uint8_t *copy = memcpy(JOURNAL_ADD(journal, RECORD_WRITE, size, address), bytes, size);
    *earlier = (struct RecentWrite){address, (uint32_t)size, (uint32_t)(start - journal->tail),
                                    (uint32_t)(copy - journal->tail)};
}

static bool unpack(Journal *journal, size_t index)
{
    if (journal->unpacked_frame == index + 1)
        return true;
    const Frame *frame = &journal->frames[index];
    unsigned long long size = ZSTD_getFrameContentSize(frame->bytes, frame->size);
    if (size > MAX_FRAME_SIZE)
        return false;
    if (!journal->decompressor)
        journal->decompressor = alloc_checked(ZSTD_createDCtx());
    arrsetlen(journal->unpacked, size);
    bool whole = ZSTD_decompressDCtx(journal->decompressor, journal->unpacked, size, frame->bytes,
                                     frame->size) == size;
    journal->unpacked_frame = whole ? index + 1 : 0;
    return whole;
}

static bool parse(Reader *reader, Record *record)
{
    uint64_t kind = read_uleb(reader);
    uint64_t count = read_uleb(reader);
    if (kind < RECORD_MACHINE || kind >= RECORD_KIND_COUNT || count > RECORD_NUMBERS)
        return false;
    *record = (Record){.kind = (RecordKind)kind};
    for (size_t i = 0; i < count; i++)
        record->numbers[i] = read_uleb(reader);
    record->size = read_uleb(reader);
    record->bytes = read_part(reader, record->size).at;
    return read_unsigned(reader, 1) == 0 && !reader->overrun;
}

/* Only a plain journal has short records, so their bytes are our own. */
static bool parse_any(Journal *journal, const uint8_t *frame, Reader *reader, Record *record)
{
    if (!journal->is_plain || *reader->at < SHORT_RUN)
        return parse(reader, record);
    if (read_unsigned(reader, 1) == SHORT_RUN) {
        read_short_run(reader, record);
        return true;
    }
    Reader base = {frame + read_short_write_base(reader), reader->end, false};
    if (!parse(&base, record))
        return false;
    read_short_write(reader, record, journal->short_write);
    return true;
}

JournalRead journal_read(Journal *journal, JournalCursor *cursor, Record *record)
{
    for (;; *cursor = (JournalCursor){cursor->frame + 1, 0}) {
        bool in_tail = cursor->frame == arrlenu(journal->frames);
        if (!in_tail && !journal->is_plain && !unpack(journal, cursor->frame))
            return JOURNAL_DAMAGED;
        const uint8_t *bytes = in_tail             ? journal->tail
                               : journal->is_plain ? journal->frames[cursor->frame].bytes
                                                   : journal->unpacked;
        if (cursor->offset < arrlenu(bytes)) {
            Reader reader = reader_of(bytes + cursor->offset, arrlenu(bytes) - cursor->offset);
            if (!parse_any(journal, bytes, &reader, record))
                return JOURNAL_DAMAGED;
            cursor->offset = (size_t)(reader.at - bytes);
            return JOURNAL_RECORD;
        }
        if (in_tail)
            return journal->damaged ? JOURNAL_DAMAGED : JOURNAL_END;
    }
}

JournalCursor journal_end(const Journal *journal)
{
    return (JournalCursor){arrlenu(journal->frames), arrlenu(journal->tail)};
}

JournalCursor journal_last_part(const Journal *journal)
{
    return (JournalCursor){journal->last_part, 0};
}

size_t journal_bytes_in_memory(const Journal *journal)
{
    return journal->kept_bytes;
}

void journal_forget_before(Journal *journal, JournalCursor cursor)
{
    for (; journal->forgotten_frames < cursor.frame; journal->forgotten_frames++) {
        Frame *frame = &journal->frames[journal->forgotten_frames];
        journal->kept_bytes -= frame->size;
        free_frame(journal, *frame);
        *frame = (Frame){0};
    }
}

/* Keeps a worker's inputs, and picks among them. */
#include "frontend/fuzz/corpus.h"

#include "core/explain/diagnose/phrase.h"
#include "frontend/fuzz/folder.h"
#include "frontend/fuzz/pieces.h"

enum {
    MOST_BYTES = 128 << 20
};

bool corpus_add(Corpus *corpus, Bytes input)
{
    if (!input.size || input.size > LONGEST_CORPUS_INPUT || corpus->bytes > MOST_BYTES)
        return false;
    const bool is_favourite = steering_is_promising(&corpus->steering, corpus->target);
    if (is_favourite)
        corpus->favourites[corpus->favourites_seen++ % MOST_FAVOURITES] = arrlenu(corpus->inputs);
    uint8_t *copy = NULL;
    append(&copy, input.data, input.size);
    arrput(corpus->inputs, copy);
    corpus->bytes += input.size;
    steering_add_example(&corpus->steering, corpus->target, bytes_of(copy));
    return is_favourite;
}

void corpus_share(Corpus *corpus, Bytes input)
{
    folder_write(corpus->queue, phrase("id:%06u", corpus->queued++).text, input.data, input.size);
}

Bytes corpus_pick(const Corpus *corpus, uint64_t *random)
{
    const size_t count = arrlenu(corpus->inputs);
    const size_t favourites = min_u64(corpus->favourites_seen, MOST_FAVOURITES);
    if (!count)
        return (Bytes){(const uint8_t *)"", 0};
    /* Seeds are well formed, which most of AFL++'s finds are not. */
    const size_t index = one_in(random, 4) ? pick_below(random, corpus->seed_count)
                         : favourites && one_in(random, 4)
                             ? corpus->favourites[pick_below(random, favourites)]
                         : one_in(random, 2) ? count - pick_any_scale(random, count)
                                             : pick_below(random, count);
    return bytes_of(corpus->inputs[index]);
}

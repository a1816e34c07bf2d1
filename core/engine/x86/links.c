/*
 * Finds or translates blocks, and chains them. Blocks are translated in the order that they first
 * run. When one follows straight on from the block that was translated last, the jump between them
 * is overwritten, so the first path through any code is laid out as a straight line.
 */
#include "core/engine/x86/links.h"

#include "core/engine/lift/lift.h"

#include <string.h>

enum {
    CONDITIONAL_JUMP = 0x0f,
};

static JumpCacheEntry *cache_entry(CodeKey key)
{
    return &buffer.jump_cache[key >> 2 & (JUMP_CACHE_SIZE - 1)];
}

static JumpCacheEntry *victim_entry(CodeKey key)
{
    return &buffer.victims[(uint32_t)key * VICTIM_MULTIPLIER >> (32 - VICTIM_BITS)];
}

/* An empty entry must hold a key that belongs in another. Zero does, for all but the first. */
static void clear_entry(JumpCacheEntry *entry)
{
    entry->key = entry == buffer.jump_cache || entry == buffer.victims ? 4 : 0;
}

static void aim(Exit *exit, const uint8_t *target)
{
    /* A jump that was overwritten by its target's code is put back over that code's start. */
    if (exit->overwritten)
        *exit->jump = BYTE_JMP;
    exit->overwritten = false;
    patch_jump(exit->jump, target);
}

static void block_invalidated(const Block *block)
{
    if (block->key & KEY_PORTABLE)
        return;
    for (Link *link = block->incoming; link; link = link->next)
        aim((Exit *)link, ((Exit *)link)->stub);
    if (cache_entry(block->key)->key == block->key)
        clear_entry(cache_entry(block->key));
    if (victim_entry(block->key)->key == block->key)
        clear_entry(victim_entry(block->key));
}

static void clear_jump_cache(void)
{
    static bool was_used; /* until then it holds zeroes, and takes no memory */
    if (was_used)
        memset(buffer.jump_cache, 0, sizeof buffer.jump_cache);
    was_used = true;
    clear_entry(buffer.jump_cache);
    memset(buffer.victims, 0, sizeof buffer.victims);
    clear_entry(buffer.victims);
}

static void blocks_freed(void)
{
    buffer_reset();
    maps_reset();
    native.map = USUAL_MAP;
    clear_jump_cache();
}

static void variant_changed(void)
{
    buffer.last_jump = NULL;
    clear_jump_cache();
}

void links_start(void)
{
    static const BlockOwner owner = {block_invalidated, blocks_freed, variant_changed};
    blocks_add_owner(&owner);
    blocks_freed();
}

/* Turns a conditional branch round, if need be, so that `exit` leaves by the jump of its choice. */
static void arrange(Exit *exit, bool by_conditional_jump)
{
    Exit *sibling = exit->sibling;
    if (!sibling)
        return;
    exit->sibling = sibling->sibling = NULL;
    if ((*exit->jump == CONDITIONAL_JUMP) == by_conditional_jump)
        return;
    uint8_t *jump = exit->jump;
    exit->jump = sibling->jump;
    sibling->jump = jump;
    (by_conditional_jump ? exit : sibling)->jump[1] ^= 1;
    aim(exit, exit->stub);
    aim(sibling, sibling->stub);
    if (buffer.last_jump == exit || buffer.last_jump == sibling)
        buffer.last_jump = by_conditional_jump ? sibling : exit;
}

static bool ends_the_code(const Exit *exit)
{
    return exit && exit == buffer.last_jump && exit->jump + JUMP_SIZE == buffer.hot;
}

/* Emits the block over the jump that leads to it, if that jump ends the code. */
static const uint8_t *emit_after(Exit *from, const Block *block, CodeKey *too_large)
{
    if (from) {
        arrange(from, !ends_the_code(from) && !ends_the_code(from->sibling));
        from->overwritten = ends_the_code(from);
        if (from->overwritten)
            buffer.hot = from->jump;
    }
    const uint8_t *entry =
        emit_block(block, from && from->overwritten ? from->map : USUAL_MAP, too_large);
    if (!entry && from && from->overwritten) {
        aim(from, from->stub);
        buffer.hot += JUMP_SIZE;
    }
    return entry;
}

static Block *translate(CodeKey key, Exit *from)
{
    Block *block = blocks_alloc(sizeof *block);
    block->entry_tag = (uint8_t)flag_op_current_tag();
    buffer_populate();
    for (;;) {
        Fault fault;
        if (!lift_block(key, native.registers, block, &fault)) {
            stop_with_fault(&fault);
            return NULL;
        }
        if (!ir.instructions)
            break;
        CodeKey too_large;
        block->entry = emit_after(from, block, &too_large);
        if (block->entry)
            break;
        lift_avoid(key_pc(too_large));
    }
    buffer_add_block(block, !from || !from->other_fp_mode);
    return block;
}

Exit *last_exit_to(CodeKey key)
{
    Exit *last = buffer.last_jump;
    if (!ends_the_code(last))
        return NULL;
    Exit *exit = last->key == key ? last : last->sibling;
    return exit && exit->key == key ? exit : NULL;
}

bool link_trace(Block *block, Exit *from)
{
    CodeKey too_large;
    block->entry = emit_after(from, block, &too_large);
    if (!block->entry)
        return false;
    Block *replaced = blocks_find(block->key);
    if (replaced)
        blocks_invalidate(replaced);
    buffer_add_block(block, true);
    if (from)
        blocks_link(block, &from->link);
    return true;
}

static Block *find_or_translate(CodeKey key)
{
    Block *block = blocks_find(key);
    /* A refused block has no code in which to compare itself with the guest's. */
    if (block && (block->entry || !block->original || blocks_verify(block)))
        return block;
    if (buffer_is_full())
        blocks_free_all();
    return translate(key, NULL);
}

const uint8_t *link_cached(CodeKey key)
{
    return cache_entry(key)->key == key ? cache_entry(key)->entry : NULL;
}

const Block *link_key(CodeKey key)
{
    const Block *block = find_or_translate(key);
    if (!block || !block->entry || key_it_state(key))
        return block;
    JumpCacheEntry *entry = cache_entry(key);
    if (entry->key != key && cache_entry(entry->key) == entry)
        *victim_entry(entry->key) = *entry;
    *entry = (JumpCacheEntry){key, block->entry};
    return block;
}

Block *link_plain(CodeKey key)
{
    Block *block = find_or_translate(key);
    return block && block->trace ? find_or_translate(key | KEY_PLAIN) : block;
}

/* Where code with the register map in force is to jump, to get to a block. */
static const uint8_t *way_into(const Block *block)
{
    MapId from = (MapId)native.map;
    MapId to = block->trace ? block->trace->map : USUAL_MAP;
    if (from == USUAL_MAP)
        return block->entry;
    const uint8_t *target = block->trace ? block->trace->inner_entry : block->entry;
    if (from == to)
        return target;
    const uint8_t *change = code = buffer.side;
    emit_change_of_map(from, to);
    jump(target);
    buffer.side = code;
    return change;
}

const Block *link_exit(Exit *exit)
{
    if (buffer_is_full())
        return link_key(exit->key);
    Block *block = exit->other_fp_mode ? NULL : blocks_find(exit->key);
    if (block && !block->entry)
        return link_key(exit->key);
    if (block)
        arrange(exit, true);
    else
        block = translate(exit->key, exit);
    if (!block || !block->entry)
        return block;
    if (!exit->overwritten)
        aim(exit, way_into(block));
    blocks_link(block, &exit->link);
    return block;
}

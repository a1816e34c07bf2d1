/*
 * Pointer authentication, as a few inline operations. The architecture lets a core choose its own
 * hash. Ours is one multiplication with fixed keys, so it finds mistakes but stops no attacker, and
 * a replay signs as its recording did. A failed authentication traps at once, as with FEAT_FPAC.
 */
#include "core/engine/unicorn/replacements.h"

/* In the order that encodings number them. */
typedef enum Key {
    KEY_IA,
    KEY_IB,
    KEY_DA,
    KEY_DB,
    KEY_GENERIC,
} Key;

/* The fractions of the golden ratio and of square roots, which keep close inputs far apart. */
static const uint64_t keys[] = {0x9e3779b97f4a7c15, 0x6a09e667f3bcc909, 0xbb67ae8584caa73b,
                                0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1};

/* The best bits of the result are its highest. */
static void mix(TCGv_i64 value, TCGv_i64 modifier, Key key)
{
    TCGv_i64 rotated = scratch_value(0);
    tcg_gen_rotri_i64(unicorn.tcg, rotated, modifier, 4); /* SP moves in steps of 16 */
    tcg_gen_add_i64(unicorn.tcg, value, value, rotated);
    tcg_gen_muli_i64(unicorn.tcg, value, value, (int64_t)keys[key]);
}

/* Signs a plain pointer, and makes a rightly signed one plain. */
static TCGv_i64 toggle_signature(TCGv_i64 pointer, TCGv_i64 modifier, Key key)
{
    TCGContext *tcg = unicorn.tcg;
    TCGv_i64 value = scratch_value(0);
    tcg_gen_andi_i64(tcg, value, pointer, (int64_t)~A64_SIGNATURE_MASK);
    mix(value, modifier, key);
    tcg_gen_shri_i64(tcg, value, value, 64 - A64_SIGNATURE_BITS);
    /* No signature is zero, so a pointer that was never signed always fails. */
    tcg_gen_ori_i64(tcg, value, value, 1);
    tcg_gen_shli_i64(tcg, value, value, A64_SIGNATURE_SHIFT);
    tcg_gen_xor_i64(tcg, value, value, pointer);
    return value;
}

/* A plain pointer has copies of bit 55 in the place of a signature. */
static TCGv_i64 authenticated(TCGv_i64 pointer, TCGv_i64 modifier, Key key)
{
    TCGv_i64 plain = toggle_signature(pointer, modifier, key);
    TCGv_i64 changes = scratch_value(0);
    tcg_gen_shri_i64(unicorn.tcg, changes, plain, 1);
    tcg_gen_xor_i64(unicorn.tcg, changes, changes, plain);
    emit_requirement(changes, A64_SIGNATURE_MASK);
    return plain;
}

static void sign_or_authenticate(TCGv_i64 pointer, TCGv_i64 modifier, Key key, bool authenticates)
{
    tcg_gen_mov_i64(unicorn.tcg, pointer,
                    (authenticates ? authenticated : toggle_signature)(pointer, modifier, key));
}

static TCGv_i64 register_or_sp(uint32_t encoding, int start)
{
    return unicorn.tcg->cpu_X[extract32(encoding, start, 5)];
}

/* pacia and its kin; with bit 13, the modifier is zero. */
static void on_register(const Replaced *instruction)
{
    uint32_t encoding = instruction->encoding;
    sign_or_authenticate(a64_register(encoding & 31),
                         extract32(encoding, 13, 1) ? scratch_value(0)
                                                    : register_or_sp(encoding, 5),
                         extract32(encoding, 10, 2), extract32(encoding, 12, 1));
}

/* paciasp, paciaz, pacia1716 and their kin, which older cores pass over. */
static void as_hint(const Replaced *instruction)
{
    TCGv_i64 *x = unicorn.tcg->cpu_X;
    uint32_t encoding = instruction->encoding;
    bool on_link_register = extract32(encoding, 9, 1);
    TCGv_i64 modifier = !on_link_register ? x[16] : encoding >> 5 & 1 ? x[31] : scratch_value(0);
    sign_or_authenticate(x[on_link_register ? A64_LR : 17], modifier, extract32(encoding, 6, 1),
                         extract32(encoding, 7, 1));
}

static void strip(const Replaced *instruction)
{
    const uint32_t xpaclri = 0xd50320ff;
    uint32_t encoding = instruction->encoding;
    TCGv_i64 pointer = a64_register(encoding == xpaclri ? A64_LR : encoding & 31);
    TCGv_i64 copies = scratch_value(0);
    tcg_gen_sextract_i64(unicorn.tcg, copies, pointer, 55, 1);
    tcg_gen_deposit_i64(unicorn.tcg, pointer, pointer, copies, A64_SIGNATURE_SHIFT,
                        A64_SIGNATURE_BITS);
}

static void sign_generic(const Replaced *instruction)
{
    uint32_t encoding = instruction->encoding;
    TCGv_i64 value = scratch_value(0);
    tcg_gen_mov_i64(unicorn.tcg, value, a64_register(extract32(encoding, 5, 5)));
    mix(value, register_or_sp(encoding, 16), KEY_GENERIC);
    tcg_gen_andi_i64(unicorn.tcg, a64_register(encoding & 31), value, (int64_t)~0xffffffffULL);
}

static void branch(const Replaced *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    uint32_t encoding = instruction->encoding;
    bool returns = extract32(encoding, 22, 1);
    bool has_modifier = returns || extract32(encoding, 24, 1);
    TCGv_i64 target = authenticated(a64_register(returns ? A64_LR : extract32(encoding, 5, 5)),
                                    has_modifier ? register_or_sp(encoding, 0) : scratch_value(0),
                                    extract32(encoding, 10, 1));
    tcg_gen_mov_i64(tcg, tcg->cpu_pc_arm64, target);
    if (extract32(encoding, 21, 1))
        tcg_gen_movi_i64(tcg, tcg->cpu_X[A64_LR], (int64_t)instruction->base->pc_next);
    instruction->base->is_jmp = DISAS_JUMP;
}

static void load(const Replaced *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    uint32_t encoding = instruction->encoding;
    TCGv_i64 base = register_or_sp(encoding, 5);
    TCGv_i64 address = authenticated(base, scratch_value(0), KEY_DA + extract32(encoding, 23, 1));
    int64_t words = sextract32(encoding, 22, 1) * 512 + (int)extract32(encoding, 12, 9);
    tcg_gen_addi_i64(tcg, address, address, words * 8);
    tcg_gen_qemu_ld_i64(tcg, a64_register(encoding & 31), address, 0, MO_LEQ);
    if (extract32(encoding, 11, 1))
        tcg_gen_mov_i64(tcg, base, address);
}

static const Replacement rows[] = {
    {0xffe0fc00, 0x9ac03000, sign_generic}, /* pacga */
    {0xffffe000, 0xdac10000, on_register},  /* pacia, autdb */
    {0xffffe3e0, 0xdac123e0, on_register},  /* paciza, autdzb */
    {0xffffff3f, 0xd503211f, as_hint},      /* pacia1716, autib1716 */
    {0xffffff1f, 0xd503231f, as_hint},      /* paciaz, autibsp */
    {0xfffffbe0, 0xdac143e0, strip},        /* xpaci, xpacd */
    {0xffffffff, 0xd50320ff, strip},        /* xpaclri */
    {0xffdff81f, 0xd61f081f, branch},       /* braaz, blrabz */
    {0xffdff800, 0xd71f0800, branch},       /* braa, blrab */
    {0xfffffbff, 0xd65f0bff, branch},       /* retaa, retab */
    {0xff200400, 0xf8200400, load},         /* ldraa, ldrab */
};

const Replacement *pointer_auth_search(uint32_t encoding)
{
    const Replacement *row = REPLACEMENT_SEARCH(rows, encoding);
    /*
     * Where the feature was added later, other code has already passed over the hints. So the keys
     * are off, which leaves pointers as they are, and that is how Unicorn's decoder sees it.
     */
    bool keys_are_on = cpu_model_has(engine.config.cpu, FEATURE_PAUTH);
    return row && (keys_are_on || row->emit == sign_generic) ? row : NULL;
}

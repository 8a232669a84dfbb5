/* Each code address's description, reduced to 24 bytes and cached in a table of fixed size. */
#pragma once

#include "base/macros.h"
#include "base/map.h"
#include "decode/unwind/site.h"

enum {
    RULE_CACHE_SET_BITS = 13,
    SAVE_OFFSET_BITS = 29,
    SLOT_LOST = 0xff,
    LINK_SLOT = 0, /* places in the ABI's list of preserved registers */
    FP_SLOT = 1
};

enum verdict {
    VERDICT_OPEN,
    VERDICT_NO,
    VERDICT_YES
};

/* How the hot path finds the CFA of a rule from tables, whose return address and slots all lie below the CFA.
 */
enum shortcut {
    SHORTCUT_NONE,
    SHORTCUT_FROM_SP,
    SHORTCUT_FROM_FP
};

struct rule {
    int32_t cfa_offset;                    /* for FRAME_SIGNAL: the description's context */
    signed save_offset : SAVE_OFFSET_BITS; /* from the CFA to the lowest slot */
    unsigned changes_stack : 1;
    unsigned lacks_record : 1;
    unsigned is_root_in_child : 1;
    uint8_t slots[MAX_PRESERVED];      /* in words from there, or SLOT_LOST */
    unsigned restored : MAX_PRESERVED; /* a bit for each slot in use */
    unsigned cfa_register : 6;
    unsigned kind : 3;
    unsigned is_general : 1; /* the row does not fit here: describe the site again */
    unsigned shortcut : 2;   /* an enum shortcut */
    unsigned is_inferred : 1;
    unsigned origin : 2;          /* an enum return_origin */
    unsigned continues_entry : 1; /* set once site_continues_entry has said so */
    unsigned builds_record : 2;   /* these two are verdicts, computed when first needed */
    unsigned is_start_code : 2;
};

struct cached_rule {
    uint64_t key;
    struct rule rule;
};

_Static_assert(2 * sizeof(struct cached_rule) == CACHE_LINE_SIZE, "a set is one cache line");

/* A zeroed cache is empty. A set is one cache line, with its newer entry first. */
struct rule_cache {
    struct cached_rule sets[BIT(RULE_CACHE_SET_BITS)][2];
    uint64_t jit_epoch; /* JIT code may be replaced, so its rules last only until this changes */
};

/* The part of the key that all of a mapping's addresses share. Keys go by the offset in the image, so
 * processes share their rules. */
static inline uint64_t rule_cache_mapping_key(const struct rule_cache *cache, const struct frame_abi *abi,
                                              const struct mapping *mapping)
{
    const struct image *image = mapping->image;
    const uint64_t epoch = image->identity.kind == IMAGE_JIT ? cache->jit_epoch : 0;
    const uint64_t owner = (epoch << 32 | image->id) * ARCH_LIMIT + abi->id;
    return owner * HASH_SPREAD + 2 * mapping_offset_of(mapping, 0);
}

static inline uint64_t rule_cache_key(uint64_t mapping_key, uint64_t address, bool is_interrupted)
{
    return mapping_key + 2 * address + is_interrupted;
}

static inline struct cached_rule *rule_cache_set(struct rule_cache *cache, uint64_t key)
{
    return cache->sets[key * HASH_SPREAD >> (64 - RULE_CACHE_SET_BITS)];
}

/* Gives NULL when the key is not cached. */
static inline struct rule *rule_cache_find(struct rule_cache *cache, uint64_t key)
{
    struct cached_rule *set = rule_cache_set(cache, key);
    if (set[0].key == key)
        return &set[0].rule;
    return set[1].key == key ? &set[1].rule : NULL;
}

struct rule *rule_cache_fill(struct cached_rule set[2], uint64_t key, const struct site *site);

/* A site's rule, valid until the next look-up. */
static inline struct rule *rule_cache_get(struct rule_cache *cache, const struct site *site)
{
    const uint64_t key = rule_cache_key(rule_cache_mapping_key(cache, site->abi, site->mapping),
                                        site->address, site->is_interrupted);
    struct rule *rule = rule_cache_find(cache, key);
    return rule ? rule : rule_cache_fill(rule_cache_set(cache, key), key, site);
}

/* Whether the rule saves the frame pointer and the return address side by side, as a frame record has them.
 */
static inline bool rule_saves_pair(const struct rule *rule)
{
    return (rule->restored & 3) == 3 && rule->slots[LINK_SLOT] == rule->slots[FP_SLOT] + 1;
}

static inline int64_t rule_slot_offset(const struct rule *rule, const struct frame_abi *abi, unsigned index)
{
    return (int64_t)rule->save_offset + rule->slots[index] * abi->word_size;
}

#include "report/text/sample_text.h"

const char *access_aspect_name(enum access_aspect aspect)
{
    static const char *const names[ACCESS_ASPECT_COUNT] = {"Operation", "Level", "Distance", "Region",
                                                           "Snoop",     "TLB",   "Lock",     "Blocked"};
    return names[aspect];
}

/* `start` is where this aspect's text begins. */
static void append_word(struct buffer *out, size_t start, const char *separator, const char *word)
{
    if (word)
        buffer_printf(out, "%s%s", out->size > start ? separator : "", word);
}

/* `names` is by bit, and ends with NULL. */
static void append_bits(struct buffer *out, size_t start, const char *separator, uint64_t bits,
                        const char *const *names)
{
    for (; *names; names++, bits >>= 1)
        if (bits & 1)
            append_word(out, start, separator, *names);
}

static const char *const outcomes[] = {"hit", "miss", NULL};

/* The level's number, where there is one, supersedes the older bit for each level. */
static void append_level(struct buffer *out, uint64_t source)
{
    static const char *const numbered[16] = {[1] = "L1",
                                             [2] = "L2",
                                             [3] = "L3",
                                             [4] = "L4",
                                             [5] = "L2 miss buffer",
                                             [6] = "memory-side cache",
                                             [7] = "L0",
                                             [8] = "uncached",
                                             [9] = "CXL",
                                             [10] = "I/O",
                                             [11] = "any cache",
                                             [12] = "fill buffer",
                                             [13] = "RAM",
                                             [14] = "PMEM"};
    static const char *const older[] = {"L1",
                                        "fill buffer",
                                        "L2",
                                        "L3",
                                        "RAM",
                                        "remote RAM (1 hop)",
                                        "remote RAM (2 hops)",
                                        "remote cache (1 hop)",
                                        "remote cache (2 hops)",
                                        "I/O",
                                        "uncached",
                                        NULL};
    const size_t start = out->size;
    const char *level = numbered[bit_field(source, 33, 4)];
    if (level)
        append_word(out, start, "", level);
    else
        append_bits(out, start, " or ", bit_field(source, 8, 11), older);
    append_bits(out, start, " ", bit_field(source, 6, 2), outcomes);
}

void access_append(struct buffer *out, uint64_t source, enum access_aspect aspect)
{
    static const char *const operations[] = {"load", "store", "prefetch", "execute", NULL};
    static const char *const hops[8] = {NULL, "other core", "other node", "other socket", "other board"};
    static const char *const regions[32] = {NULL,
                                            NULL,
                                            "local shared cache",
                                            "local private cache",
                                            "other I/O agent",
                                            "other shared cache",
                                            "other private cache",
                                            "MMIO",
                                            "memory 0",
                                            "memory 1",
                                            "memory 2",
                                            "memory 3",
                                            "memory 4",
                                            "memory 5",
                                            "memory 6",
                                            "memory 7"};
    static const char *const snoops[] = {"none", "hit", "miss", "hit modified", "forward", "peer", NULL};
    static const char *const tlbs[] = {"L1", "L2", "walker", "fault handler", NULL};
    static const char *const blocks[] = {"data not forwarded", "address conflict", NULL};
    const size_t start = out->size;
    switch (aspect) {
    case ACCESS_OPERATION:
        append_bits(out, start, " or ", bit_field(source, 1, 4), operations);
        break;
    case ACCESS_LEVEL:
        append_level(out, source);
        break;
    case ACCESS_DISTANCE:
        append_word(out, start, "", source & BIT(37) ? "remote" : NULL);
        append_word(out, start, ", ", hops[bit_field(source, 43, 3)]);
        break;
    case ACCESS_REGION:
        append_word(out, start, "", regions[bit_field(source, 46, 5)]);
        break;
    case ACCESS_SNOOP:
        append_bits(out, start, ", ", bit_field(source, 20, 4) | bit_field(source, 38, 2) << 4, snoops);
        break;
    case ACCESS_TLB:
        append_bits(out, start, " or ", bit_field(source, 29, 4), tlbs);
        append_bits(out, start, " ", bit_field(source, 27, 2), outcomes);
        break;
    case ACCESS_LOCK:
        append_word(out, start, "", source & BIT(25) ? "locked" : NULL);
        break;
    default:
        append_bits(out, start, ", ", bit_field(source, 41, 2), blocks);
    }
}

const char *branch_aspect_text(uint64_t flags, enum branch_aspect aspect)
{
    static const char *const types[] = {"",         "cond", "uncond",  "ind",    "call",
                                        "ind_call", "ret",  "syscall", "sysret", "cond_call",
                                        "cond_ret", "eret", "irq",     "serror", "no_tx"};
    /* From 3 on they belong to the architecture, and only arm64 has given them meanings. */
    static const char *const extended_types[] = {"fault_algn", "fault_data", "fault_inst", "fiq",
                                                 "debug_halt", "debug_exit", "debug_inst", "debug_data"};
    static const char *const speculation[] = {"", "spec_wrong_path", "non_spec_correct_path",
                                              "spec_correct_path"};
    static const char *const privilege[8] = {"", "user", "kernel", "hypervisor", "?", "?", "?", "?"};
    if (aspect == BRANCH_ASPECT_SPECULATION)
        return speculation[bit_field(flags, 24, 2)];
    if (aspect == BRANCH_ASPECT_PRIVILEGE)
        return privilege[bit_field(flags, 30, 3)];
    const size_t type = bit_field(flags, 20, 4);
    const size_t extended = bit_field(flags, 26, 4);
    if (type < COUNT_OF(types))
        return types[type];
    return extended < COUNT_OF(extended_types) ? extended_types[extended] : "?";
}

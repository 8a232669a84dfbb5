/* The state of one walk up one stack, shared by the loop (unwind.c), its hot path (ordinary_frames.c), the
 * ways to step (step.c) and the join to the kernel's chain (chain.c). */
#pragma once

#include "decode/unwind/outer_frames.h"
#include "decode/unwind/rule_cache.h"

enum {
    MEMORY_WINDOW_BYTES = 4096, /* read at once from a stopped thread */
    MAX_STACK_SWITCHES = 16
};

struct unwinder {
    struct rule_cache cache;
    void *memory; /* in which it lies */
    uint64_t walk_count;
    size_t last_count;          /* of the frames that the last walk left */
    const uint8_t *expected[2]; /* the last two stack copies that were prefetched */
    struct outer_frames outer;
    uint8_t window[MEMORY_WINDOW_BYTES];
    struct unwound_frame frames[UNWIND_MAX_FRAMES];
    const struct rule *passed_rules[UNWIND_MAX_FRAMES]; /* by frame, within walk_ordinary_frames */
};

/* Some of the stack: the kernel's copy, or the last window read from a stopped thread. */
struct stack_view {
    struct bytes bytes;
    uint64_t address;
};

struct walk {
    struct unwinder *unwinder;
    const struct unwind_input *input;
    const struct frame_abi *abi;
    uint64_t sampled_pc;
    uint64_t sampled_fp;
    struct stack_view view;
    unsigned stack_switches;
    size_t count;
    bool has_bytecode;
    size_t outer_count; /* of the outer frames that are checked, and not yet behind the walk */
    size_t repeated;    /* see struct unwind_result */

    /* The current frame. Its mapping is NULL where nothing is mapped. */
    struct site site;
    uint64_t known; /* a bit for each register that has a value */
    uint64_t registers[FRAME_REGISTERS];
};

enum step {
    STEP_TAKEN,
    STEP_ROOT,       /* there is no caller */
    STEP_UNREADABLE, /* the return address is in memory that we do not have */
    STEP_UNMAPPED,
    STEP_REFUSED /* the rule makes no progress, lacks a register, or leads to no return address */
};

/* Puts the walk at the sampled frame. False without a stack pointer and a program counter. */
bool walk_begin(struct walk *walk, struct unwinder *unwinder, const struct unwind_input *input);

static inline struct register_order walk_register_order(const struct unwind_input *input)
{
    return input->registers.is_32_bit ? input->kernel->sampled_compat : input->kernel->sampled;
}

/* Lists and steps frames for as long as their rules are cached and step_by_rule would meet nothing unusual.
 * The frame that it stops at is not yet listed. */
void walk_ordinary_frames(struct walk *walk);

/* Each of these moves the walk to the caller, or leaves it as it was. */
enum step step_by_rule(struct walk *walk, const struct rule *rule);
enum step step_by_row(struct walk *walk, const struct row *row, bool is_inferred);
/* Asks the runtimes for the frame, which is mapped. */
enum step step_by_runtime(struct walk *walk);
/* For a rule that changes stacks. */
enum step step_across_stacks(struct walk *walk, const struct rule *rule);
enum step step_over_signal(struct walk *walk, const struct rule *rule);
enum step step_by_frame_pointer(struct walk *walk, bool has_record);
/* Steps from an address that holds no code, which only a call can have reached. */
enum step step_from_null_call(struct walk *walk);

/* The site of a code address that may be signed. Its address is 0 when the signed one was. */
struct site walk_locate(const struct walk *walk, uint64_t address, bool is_interrupted);
/* The site is mapped. */
enum return_origin walk_return_origin(struct walk *walk, const struct site *site);
/* Whether the runtime agrees that a function which changes stacks has this caller. Lists any frame between
 * them. */
bool walk_confirm_caller(struct walk *walk, const struct site *changer, const struct site *caller);
void walk_list_bytecode(struct walk *walk, uint64_t address);
/* walk_read, for those who know no walk. */
bool walk_read_word(void *walk, uint64_t address, uint64_t *value);
/* Whether the current frame is the root, given that its return address is zero. */
bool walk_ends_at_zero(struct walk *walk);
/* Whether a call can have left the return address in the record of the current frame, which has no rules. */
bool walk_trusts_record(struct walk *walk, const struct site *caller);
/* Whether the frame pointer points at the current frame's own record. */
bool walk_has_record(struct walk *walk, const struct rule *rule);
bool walk_read_beyond_view(struct walk *walk, uint64_t address, uint64_t *value);

/* Goes on along the kernel's chain from the current frame, which is already listed. Gives the final verdict.
 */
enum cut_reason walk_join_chain(struct walk *walk, const struct rule *rule);
/* Lists the chain as it is, for a sample without the registers to check it. */
enum cut_reason walk_pass_chain(struct walk *walk);

/* The window onto a stopped thread's memory has moved meanwhile, and stays. */
static inline void walk_restore(struct walk *walk, const struct walk *before)
{
    const struct stack_view view = walk->view;
    *walk = *before;
    walk->view = view;
}

static inline bool walk_knows(const struct walk *walk, unsigned reg)
{
    return walk->known & BIT(reg);
}

static inline uint64_t walk_untagged(const struct walk *walk, uint64_t address)
{
    return address & walk->abi->data_address_mask;
}

static inline bool walk_read(struct walk *walk, uint64_t address, uint64_t *value)
{
    struct cursor cursor = cursor_at(walk->view.bytes, walk_untagged(walk, address) - walk->view.address);
    *value = walk->abi->word_size == 8 ? cursor_u64(&cursor) : cursor_u32(&cursor);
    return !cursor.failed || walk_read_beyond_view(walk, walk_untagged(walk, address), value);
}

/* Lists the current frame, and gives its rule. The list has room. */
static inline struct rule walk_list_frame(struct walk *walk)
{
    const struct site *site = &walk->site;
    const struct rule rule =
        site->mapping ? *rule_cache_get(&walk->unwinder->cache, site) : (struct rule){.kind = FRAME_NO_RULES};
    walk->unwinder->frames[walk->count++] =
        (struct unwound_frame){.address = without_mode(walk->abi, site->address),
                               .mapping = site->mapping,
                               .is_return = !site->is_interrupted && rule.origin != RETURN_TO_TRAMPOLINE,
                               .stack_pointer = walk_untagged(walk, walk->registers[walk->abi->sp])};
    return rule;
}

static inline bool walk_is_at_root(const struct walk *walk, const struct rule *rule)
{
    const unsigned result = walk->abi->syscall_result;
    return rule->kind == FRAME_ROOT ||
           (rule->is_root_in_child && walk_knows(walk, result) && !walk->registers[result]);
}

/* Why a frame without a usable rule is the last. */
static inline enum cut_reason cut_for_kind(enum rule_kind kind)
{
    if (kind == FRAME_UNREADABLE_FILE)
        return CUT_UNREADABLE_FILE;
    return kind == FRAME_NO_FILE ? CUT_NO_FILE : kind == FRAME_BAD_RULES ? CUT_BAD_RULES : CUT_NO_RULES;
}

/* The options that say what a sample holds, in perf's spelling. Parsers fail with STATUS_USAGE. */
#pragma once

#include "record/events/spec.h"

enum {
    BRANCH_FILTER_COUNT = 20
};
/* By bit of attr.branch_sample_type. */
extern const char *const branch_filter_names[BRANCH_FILTER_COUNT];

/* The mask of the register that starts at `bit`, or 0 if none does. */
uint64_t register_bits(const struct arch *arch, unsigned bit);

/* --user-regs and --intr-regs: "x0,x1,sp", in either case, with "x0-x7" for a range. "" and "all" give
 * every general register. A SIMD register sets all of its bits. */
enum status parse_register_list(const char *text, uint64_t *mask, struct error *error);
/* -j: "any_call,u". -b is "any". Asks for each branch's type and privilege too, which fitting gives up
 * where the kernel lacks them. Gives attr.branch_sample_type. */
enum status parse_branch_filter(const char *text, uint64_t *branch_type, struct error *error);

/* For -d and -W without -e: appends the events whose samples have addresses and latencies. Those are Arm
 * SPE (an AUX event), mem-loads and mem-stores, or AMD's IBS; failing these, page faults, with a note. */
enum status event_list_add_memory(struct event_list *list, const struct notifier *notifier,
                                  struct error *error);

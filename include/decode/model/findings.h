/* What a user must know before trusting a recording, each as one sentence with its advice. The recorder's
 * summary and every view print these, so all say the same. */
#pragma once

#include "decode/model/sample_tally.h"

/* The gravest first. */
enum finding_kind {
    FINDING_FAILURE,
    FINDING_EXIT_STATUS,
    FINDING_COVERAGE,
    FINDING_PAUSE,
    FINDING_LOSS,
    FINDING_HEAP,
    FINDING_THROTTLING,
    FINDING_SLOWDOWN,
    FINDING_CUT, /* from here on, the figures themselves show the trouble, so no warning need tell of it */
    FINDING_FEW_SAMPLES,
    FINDING_WAITING,
    FINDING_KIND_COUNT
};

struct finding {
    enum finding_kind kind;
    char text[640]; /* in lower case, without a full stop */
};

/* Zeroed, it is empty. The items stay in the order of their kinds. */
struct findings {
    VEC(struct finding);
    bool failed; /* memory ran out */
};

/* `name` is that of the recording, if it is one of several, and otherwise NULL. */
void findings_add(struct findings *findings, enum finding_kind kind, const char *name, const char *format,
                  ...) __attribute__((format(printf, 4, 5)));
/* Adds what holds for one whole recording, whose facts the catalog has now. `name` tells it from others that
 * are read with it, and may be NULL. */
void findings_add_run(struct findings *findings, const struct catalog *catalog, const struct pauses *pauses,
                      const char *name);
/* Adds what holds for the samples in a tally, whose cuts are sorted. */
void findings_add_samples(struct findings *findings, const struct catalog *catalog,
                          const struct sample_tally *tally);
/* Adds a finding if the event has fewer than `enough` samples, and those are an estimate. */
void findings_add_count(struct findings *findings, const struct catalog *catalog, uint32_t event_type,
                        struct amount amount, uint64_t enough);
struct finding finding_of_cut(const struct catalog *catalog, const struct sample_tally *tally,
                              const struct cut_tally *cut);

struct finding_name {
    const char *key;   /* for scripts: "exit-status" */
    const char *title; /* for people: "The command failed" */
};
const struct finding_name *finding_name(enum finding_kind kind);

static inline bool finding_is_warning(const struct finding *finding)
{
    return finding->kind < FINDING_CUT;
}

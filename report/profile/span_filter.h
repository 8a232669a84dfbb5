/* --in-span: the stretches of each thread's time that lie in the chosen spans. A span is stored when it ends,
 * after its samples, so the recording is read once before. */
#pragma once

#include "base/command.h"
#include "decode/model/slowness.h"
#include "decode/model/source.h"

struct stretch {
    uint32_t tid;
    uint64_t start;
    uint64_t end;
};

/* A zeroed one has no conditions. */
struct span_filter {
    VEC(struct span_condition) conditions;
    VEC(struct stretch) stretches; /* of the recording that is being read */
    bool is_sorted;                /* and merged */
    struct catalog catalog;        /* of the first reading */
    struct string_table names;     /* of some spans that were seen, for the message */
    bool has_seen_name;
};

enum status span_filter_init(struct span_filter *filter, const struct text_list *texts, struct error *error);
void span_filter_free(struct span_filter *filter);
/* Sets the source's preview. Call it before each recording. */
enum status span_filter_prepare(struct span_filter *filter, struct source *source, struct error *error);
/* The thread's first stretch that ends after `time`, or NULL. */
const struct stretch *span_filter_next(struct span_filter *filter, uint32_t tid, uint64_t time);
/* After reading: fails if no span had any of the names. */
enum status span_filter_check(const struct span_filter *filter, struct error *error);

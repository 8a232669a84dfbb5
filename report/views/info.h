/* What `eprof info` tells about a recording, for people and as JSON. */
#pragma once

#include "report/profile/profile.h"
#include "report/text/terminal.h"

/* An image that lacks names or unwind tables. */
struct missing_file {
    struct image *image;
    uint64_t samples;     /* with a frame in it that has no name, or at which the stack was cut */
    uint64_t own_samples; /* those of them that were taken in it */
};

struct info {
    struct profile profile;        /* loaded by address, with AUX data left undecoded */
    struct source_summary summary; /* of all inputs together */
    uint64_t counts[EVENT_KIND_COUNT];
    uint64_t aux_format;
    uint64_t aux_bytes;
    uint64_t complete_stacks; /* among the sample records */
    uint64_t process_count;
    uint64_t thread_count;
    VEC(struct missing_file) missing; /* the most samples first */
};

/* Negative without call graphs. */
static inline double info_complete_percent(const struct profile *profile, uint32_t event_type)
{
    const struct weighing weighing = weighing_of_event(event_type);
    return sample_tally_complete_percent(&profile->quality.tally, &profile->inputs.catalog, &weighing);
}

/* False when memory runs out. */
bool info_find_missing(struct info *info);
/* One phrase: what was found of the image's files, or what to supply. */
const char *missing_file_state(const struct missing_file *missing);

enum status info_print(const struct terminal *terminal, const struct info *info, struct error *error);
enum status info_print_missing(const struct terminal *terminal, const struct info *info, struct error *error);
void info_print_json(FILE *out, const struct info *info, bool with_missing);

/* The instructions to probe for --span and --save-on call:, and what each means. */
#pragma once

#include "record/sampler/sampler.h"

struct probe_place {
    const struct image *image;
    uint64_t offset;
    uint64_t semaphore; /* the offset of a USDT probe's counter, or 0 */
};

/* A zeroed plan is empty. */
struct probe_plan {
    VEC(struct probe_site) sites;
    VEC(struct probe_place) places; /* one for each site */
    struct image_set *images;
    struct arena memory;
};

/* Fails, with the fix, for a function that cannot be found, or cannot be probed without harm. Free the plan
 * even then. */
enum status probe_plan_make(struct probe_plan *probes, const struct record_plan *plan,
                            const struct notifier *notifier, struct error *error);
void probe_plan_free(struct probe_plan *probes);

/* The rest is for the files of this folder. */

/* Adds the site's actions to those of its instruction. False when memory runs out. */
bool probe_plan_add(struct probe_plan *probes, struct probe_place place, struct probe_site site);

/* function_exits.c: adds a site wherever the frame of the function that starts at `entry` can end. */
enum status probe_plan_add_exits(struct probe_plan *probes, struct image *image, uint64_t entry,
                                 const char *name, const struct notifier *notifier, struct error *error);

/* probe_files.c */
struct probe_files {
    VEC(struct image *);
};
/* Lists the files that may hold a probe: the one that `file` names, or with NULL the programs that are
 * recorded and then their libraries. */
enum status probe_files_list(struct probe_files *files, struct image_set *images,
                             const struct record_plan *plan, const char *file, struct error *error);

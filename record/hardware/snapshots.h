/* Decides when a flight recording is saved, and gives each thread's stack with it.
 *
 * The threads are followed with ptrace. A stopped thread's trace ends exactly where its stack is read, and
 * nothing overwrites that trace meanwhile. Whole CPUs, and threads that ptrace may not follow, give
 * snapshots without stacks. */
#pragma once

#include "record/hardware/hardware_trace.h"

/* The recording that is saved. */
struct snapshot_source {
    struct open_events *events;
    struct record_feeder feeder;
    /* Writes the trace out, and starts it again. */
    enum status (*save)(void *context, const char *cause, struct error *error);
    void *context;
};

struct snapshots;

/* Sets `*made` even when it fails. */
enum status snapshots_create(struct snapshots **made, const struct sampler_context *context,
                             const struct snapshot_source *source, struct error *error);
/* Takes NULL. */
void snapshots_destroy(struct snapshots *snapshots);

/* Handles crashes and triggers. Call it on SIGCHLD. */
enum status snapshots_serve(struct snapshots *snapshots, struct error *error);
enum status snapshots_take(struct snapshots *snapshots, const char *cause, struct error *error);
/* Takes a last snapshot, unless a trigger has given the user what they asked for. */
enum status snapshots_finish(struct snapshots *snapshots, struct error *error);

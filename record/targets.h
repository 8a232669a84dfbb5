/* The running processes and threads that -p and -t name. A zeroed list is empty. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct target {
    uint32_t pid;
    uint32_t tid; /* 0 for every thread of the process */
};

struct target_list {
    struct target *items;
    size_t count;
    size_t capacity;
};

/* Each takes a list with commas. A process may also be given by name, which adds all that have it, except
 * eprof itself. They fail with STATUS_NOT_FOUND for one that is not running, or with STATUS_USAGE. */
enum status targets_add_processes(struct target_list *targets, const char *text, struct error *error);
enum status targets_add_threads(struct target_list *targets, const char *text, struct error *error);
/* The processes of an Android app, which are called PACKAGE or PACKAGE:ROLE. */
enum status targets_add_app(struct target_list *targets, const char *package, struct error *error);

bool targets_include(const struct target_list *targets, struct target thread);
/* Appends each thread that the targets have now, once, with its tid. False when memory runs out. */
bool targets_list_threads(const struct target_list *targets, struct target_list *threads);
/* Appends every process of the system. False when memory runs out. */
bool targets_list_all_processes(struct target_list *processes);
bool targets_any_alive(const struct target_list *targets);

/* Records the command's heap, through the library that it preloads. Every function but create and attach
 * takes NULL, for a recording without --heap.
 *
 *     heap_recorder_create, heap_recorder_preload, heap_recorder_attach, heap_recorder_destroy */
#pragma once

#include "decode/machine/machine.h"
#include "record/sampler/side_source.h"

struct heap_recorder;

/* Sets `*made` even when it fails. */
enum status heap_recorder_create(struct heap_recorder **made, const char *command, uint32_t interval,
                                 struct error *error);
/* The value that the command's LD_PRELOAD must have, or NULL to leave it alone. */
const char *heap_recorder_preload(const struct heap_recorder *heap);
/* Makes the recorder a source for the sampler, whose `wake_fd` it writes to when it has work. `pid` is the
 * command's. The source's `destroy` only stops the recording. */
enum status heap_recorder_attach(struct heap_recorder *heap, struct machine *machine, uint32_t pid,
                                 int wake_fd, struct side_source **source, struct error *error);
/* Follows forks, execs and exits. Call it with each of the machine's events, after the sink has had it. */
enum status heap_recorder_note_event(struct heap_recorder *heap, const struct event *event,
                                     struct error *error);
/* Call it once the command has ended, and before the machine is destroyed. */
void heap_recorder_destroy(struct heap_recorder *heap);

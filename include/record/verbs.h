/* The verbs that run on the device. */
#pragma once

#include "base/command.h"
#include "decode/model/live.h"

extern const struct verb record_verb, probe_verb, list_verb, stat_verb;

/* Makes a system call that a seccomp filter traps fail with ENOSYS, instead of killing eprof. Call it first.
 */
void survive_forbidden_calls(void);

/* `top` without its `run`, which must call record_live with the view to show. */
extern const struct verb live_verb;
enum status record_live(struct invocation *invocation, live_consumer_opener *open_view);

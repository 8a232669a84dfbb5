/* `eprof adb stat`, `top`, `probe` and `list`, which run those verbs on the device. */
#pragma once

#include "base/command.h"

/* Runs the verb that the first operand of `eprof adb` names. Gives STATUS_END, and does nothing, when that
 * operand is a program to record: one of another name, or one that follows `--`. */
enum status adb_run_named_verb(struct invocation *invocation);

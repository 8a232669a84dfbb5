/* The words for what spans, wake-ups and commands hold. Scripts rely on them. */
#pragma once

#include "base/buffer.h"
#include "decode/model/event.h"

/* These four give "unknown" for a number from a later release. */
const char *span_kind_name(enum span_kind kind);
const char *span_outcome_name(enum span_outcome outcome);
const char *wake_cause_name(enum wake_cause cause);
const char *heap_action_name(enum heap_action action);
/* Appends a command's arguments with spaces between them, and "..." where the list is not whole. */
void arguments_append(struct buffer *out, struct bytes arguments);
/* "events", "ns" or "bytes". */
const char *unit_name(enum period_unit unit);

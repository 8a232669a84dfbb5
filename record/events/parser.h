/* The parts of event_list_parse. Each add_ function appends one or more specs, which have no name yet. */
#pragma once

#include "record/events/spec.h"

enum {
    MAX_EVENT_SPECS = 8192
};

struct event_parser {
    struct event_list *list;
    struct cursor text;
    struct error *error;
};

/* A copy that lives as long as the list. */
enum status parser_keep(struct event_parser *parser, struct bytes text, const char **copy);
/* The text before the next of `stops`, which is left unread. */
struct bytes parser_until(struct event_parser *parser, const char *stops);
/* Reads `character` if it is next. */
bool parser_accept(struct event_parser *parser, char character);
/* `pmu` may be NULL. The pointer lasts until the next addition. */
enum status parser_add(struct event_parser *parser, const struct pmu *pmu, uint32_t type, uint64_t config,
                       struct event_spec **spec);

/* A generic, raw, sysfs or Arm name. Fails with STATUS_NOT_FOUND, and no message, for any other. */
enum status add_named_event(struct event_parser *parser, const char *name);
/* PATTERN/terms/, for each PMU that matches. Fails with STATUS_NOT_FOUND when none does. */
enum status add_pmu_events(struct event_parser *parser, const char *pattern, struct bytes terms);
enum status apply_terms(struct event_parser *parser, struct event_spec *spec, struct bytes terms);

/* These read on from the colon after `system`, "mem" or a probe's kind. Tracepoints come with names. */
enum status add_tracepoints(struct event_parser *parser, const char *system);
enum status add_breakpoint(struct event_parser *parser);
enum status add_kprobe(struct event_parser *parser, bool at_return);
enum status add_uprobe(struct event_parser *parser, bool at_return);

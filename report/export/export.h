/* The formats of `eprof export`. Each is one constant, listed in report/cmd_export.c. */
#pragma once

#include "base/output.h"
#include "report/profile/profile.h"

struct export_settings {
    const char *format;
    const char *output;
    /* Where a format has one number a stack. With neither, weighs_by_period chooses. */
    bool period;
    bool samples;
    bool omits_source;
    struct profile_settings profile;
};

/* A format has either `write` or `convert`. Neither needs to check its writes to the file. */
struct export_format {
    const char *name;
    const char *suffix; /* of the output names that imply this format; may be NULL */
    enum output_kind kind;
    struct profile_needs needs;
    /* The profile may be empty. Gives false when memory runs out. */
    bool (*write)(FILE *out, const struct profile *profile, const struct export_settings *settings);
    /* For a format that needs the events themselves, and so reads the inputs by itself. */
    enum status (*convert)(const struct output *output, const struct export_settings *settings,
                           struct invocation *invocation);
};

/* Loads the profile, and warns of what is wrong with it. Call profile_free even when it fails. */
enum status export_load(struct profile *profile, const struct export_settings *settings,
                        const struct profile_needs *needs, struct invocation *invocation);

/* Whether some thread, function or call path would have another share by its number of samples than by their
 * periods, as in `report`. True as well when memory runs out, since periods are never wrong. */
bool counts_mislead(const struct profile *profile, uint32_t event_type);
/* Follows the settings; or else is true where counts mislead, and then says so. */
bool weighs_by_period(const struct profile *profile, uint32_t event_type,
                      const struct export_settings *settings);

extern const struct export_format folded_format;
extern const struct export_format html_format;
extern const struct export_format svg_format;
extern const struct export_format pprof_format;
extern const struct export_format firefox_format;
extern const struct export_format speedscope_format;
extern const struct export_format perfetto_format;
extern const struct export_format autofdo_format;
extern const struct export_format bolt_format;
extern const struct export_format profgen_format;
extern const struct export_format eprof_format;

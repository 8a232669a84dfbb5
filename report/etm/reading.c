#include "report/etm/etm.h"

#include "decode/elf/symbols.h"
#include "decode/etm/folder.h"
#include "decode/model/findings.h"
#include "report/profile/labels.h"

#include <inttypes.h>

struct relay {
    struct etm_reading *reading;
    struct etm_session *session;
    bool has_stored_counts;
    bool has_branch_stacks;
};

static enum status relay_event(void *context, const struct event *event, struct error *error)
{
    struct relay *relay = context;
    struct etm_reading *reading = relay->reading;
    const bool is_stack = counts_has_branch_stack(&reading->inputs->catalog, event);
    relay->has_stored_counts |= event->kind == EVENT_BRANCH_COUNTS;
    relay->has_branch_stacks |= is_stack && reading->takes_branch_stacks;
    if (reading->counts && (!is_stack || reading->takes_branch_stacks))
        TRY(counts_add_event(reading->counts, &reading->inputs->catalog, event, error));
    return etm_session_accept(relay->session, event, error);
}

static enum status read_recording(struct etm_reading *reading, struct etm_session *session,
                                  const struct input *file, struct error *error)
{
    struct relay relay = {.reading = reading, .session = session};
    TRY(source_read(&reading->inputs->source, NULL, 0, &(struct event_sink){relay_event, &relay}, error));
    if (relay.has_stored_counts && !reading->counts)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s holds only counts, which serve `etm count`, `etm coverage`, `report` and `export`; "
                    "record with plain --etm",
                    file->path);
    if (relay.has_stored_counts || relay.has_branch_stacks)
        return etm_session_drain(session, error);
    if (!etm_session_has_units(session))
        return FAIL(error, STATUS_NOT_FOUND,
                    "%s holds no instruction trace%s; record with `eprof --etm -- COMMAND`%s", file->path,
                    reading->takes_branch_stacks ? " and no branch stacks" : "",
                    reading->takes_branch_stacks ? " or with -b" : "");
    return etm_session_finish(session, error);
}

static enum status read_input(struct etm_reading *reading, struct etm_session *session,
                              const struct input *file, struct error *error)
{
    if (!etm_is_folder(file->path))
        return read_recording(reading, session, file, error);
    TRY(etm_session_read_folder(session, file->path, error));
    return etm_session_finish(session, error);
}

static void warn_of_gaps(const struct inputs *inputs, const struct input *file)
{
    struct findings findings = {0};
    findings_add_run(&findings, &inputs->catalog, &(struct pauses){.has_markers = true},
                     inputs->paths.count > 1 ? file->path : NULL);
    VEC_EACH (finding, &findings)
        if (finding_is_warning(finding))
            say("%s", finding->text);
    VEC_FREE(&findings);
}

static enum status read_in_new_session(void *context, struct error *error)
{
    struct etm_reading *reading = context;
    struct inputs *inputs = reading->inputs;
    const struct input *file = &inputs->files.items[inputs->current];
    struct etm_session *session;
    reading->options.notifier = &say_notifier;
    reading->options.path = file->path;
    reading->options.kcore = inputs->settings.kcore;
    enum status status =
        etm_session_create(&session, &inputs->catalog, &reading->options, &reading->observer, error);
    if (status == STATUS_OK) {
        status = read_input(reading, session, file, error);
        etm_totals_add(&reading->totals, etm_session_totals(session));
    }
    if (status == STATUS_OK)
        warn_of_gaps(inputs, file);
    etm_session_destroy(session);
    return status;
}

enum status etm_read(struct etm_reading *reading, struct error *error)
{
    const enum status status = inputs_each(reading->inputs, read_in_new_session, reading, error);
    return status == STATUS_END ? STATUS_OK : status;
}

void etm_append_function(struct buffer *out, const struct catalog *catalog, uint32_t image, function_id id)
{
    const struct function *function = &catalog->functions.items[id];
    const char *library = library_name(catalog, image);
    if (function->name)
        demangle_append(out, catalog_text(catalog, function->name));
    else if (id)
        buffer_printf(out, "%s+0x%" PRIx64, library, function->start);
    else
        buffer_printf(out, *library == '[' ? "%s" : "[%s]", *library ? library : "unknown");
}

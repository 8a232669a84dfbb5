/* Parses and fits events on a scripted kernel as the recorder would, and prints the outcome as JSON lines.
 * Each argument is a step, taken in order:
 *
 *     events=TEXT  default=  memory=          add events
 *     flags=N  sample_type=N  read_format=N  period=N  max_stack=N
 *     user_regs=LIST  intr_regs=LIST  branches=FILTER         change every event so far
 *     fit=PID  open=CPU  clusters= */
#include "support/scripted_kernel.h"

#include "base/escape.h"
#include "record/events/sample_options.h"

static void print_text(const char *key, const char *text)
{
    printf("\"%s\": ", key);
    escape_print(stdout, text ? text : "", ESCAPE_JSON);
}

static void print_message(void *key, const char *text)
{
    putchar('{');
    print_text(key, text);
    puts("}");
}

static void print_spec(const struct event_spec *spec)
{
    const struct perf_attr *attr = &spec->attr;
    const struct scripted_field fields[] = {
        {"type", attr->type},
        {"config", attr->config},
        {"config1", attr->config1},
        {"config2", attr->config2},
        {"config3", attr->config3},
        {"config4", attr->config4},
        {"period", attr->sample_period},
        {"sample_type", attr->sample_type},
        {"read_format", attr->read_format},
        {"flags", attr->flags},
        {"bp_type", attr->bp_type},
        {"branch_type", attr->branch_sample_type},
        {"user_regs", attr->sample_regs_user},
        {"intr_regs", attr->sample_regs_intr},
        {"max_stack", attr->sample_max_stack},
        {"aux_action", attr->aux_action},
        {"aux_sample_size", attr->aux_sample_size},
        {"leader", spec->leader},
        {"has_period", spec->has_period},
        {"is_cpu_wide", spec->is_cpu_wide},
        {"reads_group", spec->reads_group},
        {"aux_pmu", event_aux_pmu(spec)},
    };
    struct buffer cpus = {0};
    cpu_set_append(&cpus, &spec->cpus);
    const char *const texts[][2] = {
        {"name", spec->name},
        {"pmu", spec->pmu},
        {"cpus", buffer_string(&cpus)},
        {"format", spec->format},
        {"target", spec->is_probe ? (const char *)(uintptr_t)attr->config1 : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        printf("%s\"%s\": %" PRIu64, i ? ", " : "{", fields[i].name, fields[i].value);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        printf(", ");
        print_text(texts[i][0], texts[i][1]);
    }
    puts("}");
    buffer_free(&cpus);
}

static enum status change_spec(struct event_spec *spec, struct bytes step, const char *value,
                               struct error *error)
{
    struct perf_attr *attr = &spec->attr;
    const uint64_t number = strtoull(value, NULL, 0);
    int fd;
    attr->flags |= text_is(step, "flags") ? number : 0;
    attr->sample_type |= text_is(step, "sample_type") ? number : 0;
    attr->read_format |= text_is(step, "read_format") ? number : 0;
    attr->sample_period = text_is(step, "period") ? number : attr->sample_period;
    attr->sample_max_stack = text_is(step, "max_stack") ? number : attr->sample_max_stack;
    if (text_is(step, "user_regs")) {
        attr->sample_type |= SAMPLE_REGS_USER;
        return parse_register_list(value, &attr->sample_regs_user, error);
    }
    if (text_is(step, "intr_regs")) {
        attr->sample_type |= SAMPLE_REGS_INTR;
        return parse_register_list(value, &attr->sample_regs_intr, error);
    }
    if (text_is(step, "branches")) {
        attr->sample_type |= SAMPLE_BRANCH_STACK;
        return parse_branch_filter(value, &attr->branch_sample_type, error);
    }
    return text_is(step, "open") ? event_open(spec, -1, (int)number, -1, &fd, error) : STATUS_OK;
}

static enum status take_step(struct event_list *list, const char *argument, struct error *error)
{
    static char note_key[] = "note";
    const struct notifier notifier = {print_message, note_key};
    struct cursor cursor = cursor_over(bytes_of_string(argument));
    const struct bytes step = cursor_until(&cursor, '=');
    const char *value = argument + cursor.at;
    if (text_is(step, "events"))
        return event_list_parse(list, value, error);
    if (text_is(step, "default"))
        return event_list_add_default(list, error);
    if (text_is(step, "memory"))
        return event_list_add_memory(list, &notifier, error);
    if (text_is(step, "fit"))
        return event_list_fit(list, (int)strtol(value, NULL, 0), &notifier, error);
    if (text_is(step, "clusters")) {
        struct buffer clusters = {0};
        pmu_append_clusters(&clusters);
        notify(&notifier, "%s", buffer_string(&clusters));
        buffer_free(&clusters);
    }
    VEC_EACH (spec, &list->specs)
        TRY(change_spec(spec, step, value, error));
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    struct event_list list = {0};
    struct error error = {0};
    enum status status = STATUS_OK;
    for (int i = 1; i < argc && status == STATUS_OK; i++)
        status = take_step(&list, argv[i], &error);
    VEC_EACH (spec, &list.specs)
        print_spec(spec);
    printf("{\"status\": %u, ", (unsigned)status);
    print_text("error", status == STATUS_OK ? "" : error.message);
    puts("}");
    event_list_free(&list);
    return 0;
}

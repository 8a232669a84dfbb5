#include "record/flight/flight_plan.h"

#include "base/parse.h"

#define FIELD(name) offsetof(struct flight_settings, name)
const struct option_spec flight_options[] = {
    {"keep", 0, OPTION_TEXT, FIELD(keep), "TIME",
     .help = "Hold only the last TIME, such as 30s, in memory. Each save writes it to a numbered file: "
             "trace-1.eprof "
             "and so on. SIGUSR2 to eprof always saves."},
    {"save-on", 0, OPTION_TEXT_LIST, FIELD(save_on), "WHEN,...",
     .help =
         "Save on crash, exit, every:TIME, span:NAME>TIME, wait>TIME or call:FUNCTION[@FILE]. The default is "
         "crash,exit."},
    {"max-size", 0, OPTION_TEXT, FIELD(max_size), "BYTES",
     .help = "Delete this recording's oldest files to keep them all within BYTES, such as 50M."},
    {0},
};

static enum status add_trigger(struct flight_plan *plan, struct bytes when, struct error *error)
{
    struct cursor cursor = cursor_over(when);
    const struct bytes kind = text_name_until(&cursor, ":>");
    const uint8_t mark = cursor_u8(&cursor);
    const struct bytes rest = cursor_bytes(&cursor, cursor_left(&cursor));
    plan->on_crash |= text_is(when, "crash");
    plan->on_exit |= text_is(when, "exit");
    if (text_is(when, "crash") || text_is(when, "exit"))
        return STATUS_OK;
    if (text_is(kind, "every") && mark == ':')
        return parse_time_option("--save-on every:", rest, &plan->interval, error);
    if (text_is(kind, "wait") && mark == '>')
        return parse_time_option("--save-on wait>", rest, &plan->longest_wait, error);
    if (text_is(kind, "span") && mark == ':') {
        struct span_condition condition;
        TRY(span_condition_parse(&condition, "--save-on span:", rest, error));
        if (!condition.longer_than)
            return FAIL(error, STATUS_USAGE, "say how long is too long, in quotes: --save-on 'span:%s>50ms'",
                        condition.name);
        return VEC_PUSH(&plan->spans, condition) ? STATUS_OK : FAIL_NO_MEMORY(error);
    }
    if (!text_is(kind, "call") || mark != ':' || !rest.size)
        return FAIL(
            error, STATUS_USAGE,
            "--save-on cannot be '%.*s'; choose from crash, exit, every:TIME, span:NAME>TIME, wait>TIME and "
            "call:FUNCTION, and put quotes around a >",
            (int)when.size, when.data);
    const bool added = VEC_PUSH(&plan->calls, strndup((const char *)rest.data, rest.size));
    return added && plan->calls.items[plan->calls.count - 1] ? STATUS_OK : FAIL_NO_MEMORY(error);
}

enum status flight_plan_make(struct flight_plan *plan, const struct flight_settings *settings, bool has_spans,
                             struct error *error)
{
    if (!settings->keep && (settings->save_on.count || settings->max_size))
        return FAIL(
            error, STATUS_USAGE,
            "--save-on and --max-size are for the flight recorder; add --keep TIME, such as --keep 30s");
    if (!settings->keep)
        return STATUS_OK;
    TRY(parse_time_option("--keep", bytes_of_string(settings->keep), &plan->keep, error));
    if (settings->max_size &&
        (!parse_size(bytes_of_string(settings->max_size), &plan->max_size) || !plan->max_size))
        return FAIL(error, STATUS_USAGE, "--max-size takes a size such as 500K or 50M, not '%s'",
                    settings->max_size);
    plan->on_crash = plan->on_exit = !settings->save_on.count;
    VEC_EACH (list, &settings->save_on) {
        struct cursor cursor = cursor_over(bytes_of_string(*list));
        do {
            TRY(add_trigger(plan, text_trim(text_name_until(&cursor, ",")), error));
        } while (cursor_u8(&cursor));
    }
    if (plan->spans.count && !has_spans)
        return FAIL(error, STATUS_USAGE,
                    "--save-on span: needs spans to be recorded; add --span %s, --marks or --syscalls",
                    plan->spans.items[0].name);
    return STATUS_OK;
}

void flight_plan_free(struct flight_plan *plan)
{
    VEC_EACH (call, &plan->calls)
        free(*call);
    VEC_FREE(&plan->calls);
    VEC_FREE(&plan->spans);
}

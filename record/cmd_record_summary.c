/* The status line and the closing summary of a recording. */
#include "record/cmd_record_summary.h"
#include "base/clock.h"
#include "base/file.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    CAUSES_SHOWN = 3,
    FEW_SAMPLES = 20
};

static bool status_is_shown;

static double seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

/* Rounded down, so that 100% means all. */
static double complete_percent(const struct totals *totals)
{
    const uint64_t tenths = totals->samples ? 1000 * totals->complete / totals->samples : 0;
    return (double)tenths / 10;
}

const char *format_size(uint64_t bytes, char text[static 16])
{
    static const char units[] = "KMGTPE";
    double amount = (double)bytes / 1024;
    size_t unit = 0;
    for (; amount >= 1000; unit++)
        amount /= 1024;
    if (bytes < 1000)
        snprintf(text, 16, "%" PRIu64 " bytes", bytes);
    else
        snprintf(text, 16, "%.1f %cB", amount, units[unit]);
    return text;
}

void record_status_show(const struct session *session, uint64_t trace_size)
{
    struct winsize window = {0};
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    const struct totals *totals = &session->totals;
    char size[16];
    char line[128];
    snprintf(line, sizeof line,
             "eprof: %s %.1f s, %" PRIu64 " samples, %" PRIu64 " lost, %.0f%% complete, %s",
             session->is_paused ? "paused at" : "recording for", seconds(clock_now() - session->start_time),
             totals->samples, totals->lost, complete_percent(totals), format_size(trace_size, size));
    /* The cursor goes back to the start, so what the program prints takes the line's place. */
    fprintf(stderr, "\r%.*s\033[K\r", window.ws_col ? window.ws_col - 1 : 79, line);
    fflush(stderr);
    status_is_shown = true;
}

void record_status_clear(void)
{
    if (status_is_shown)
        fputs("\r\033[K", stderr);
    status_is_shown = false;
}

static void print_cut_causes(struct session *session)
{
    struct totals *totals = &session->totals;
    totals_sort_cuts(totals);
    for (size_t i = 0; i < totals->cuts.count && i < CAUSES_SHOWN; i++) {
        const struct cut_total *cut = &totals->cuts.items[i];
        const struct cut_description *why = cut_describe(cut->reason);
        if (cut->samples * 100 >= totals->samples && cut->samples > 1)
            say("%.1f%% are cut%s%s: %s; %s", percent(cut->samples, totals->samples),
                *cut->file ? " in " : "", cut->file, why->cause, why->fix);
    }
}

static void print_advice(const struct session *session)
{
    const struct totals *totals = &session->totals;
    const struct sampling_settings *sampling = &session->plan.settings->sampling;
    if (totals->lost * 100 > totals->samples)
        say("%.1f%% of the samples were lost; lower -F, raise -m, or use --call-graph fp",
            percent(totals->lost, totals->lost + totals->samples));
    if (totals->throttles)
        say("the kernel throttled sampling %" PRIu64 " times; lower -F", totals->throttles);
    if (sampling->events.count || session->plan.etm != ETM_OFF)
        return;
    if (session->plan.scope != SCOPE_SYSTEM && !sampling->off_cpu && !sampling->wall &&
        session->wall_time > NS_PER_SECOND / 4 && session->cpu_time < session->wall_time / 2 &&
        !session->plan.starts_paused)
        say("the program mostly waited; %s shows where",
            session->plan.mode == UNWIND_FULL ? "--wall" : "--off-cpu");
    else if (totals->samples < FEW_SAMPLES && session->wall_time > NS_PER_SECOND / 100)
        say("so few samples say little; record for longer, or raise -F");
}

static void print_samples(const struct session *session)
{
    const struct totals *totals = &session->totals;
    struct buffer line = {0};
    buffer_printf(&line, "%" PRIu64 " samples", totals->samples);
    size_t shown = 0;
    VEC_EACH (type, &session->catalog.event_types)
        if (type->origin != ORIGIN_INSTRUCTION_TRACE && shown < CAUSES_SHOWN)
            buffer_printf(&line, "%s%s", shown++ ? " + " : " of ", type->name);
    buffer_printf(&line, ", %" PRIu64 " lost", totals->lost);
    if (totals->samples && session->plan.mode != UNWIND_NONE)
        buffer_printf(&line, ", %.1f%% of stacks complete", complete_percent(totals));
    say("%s", buffer_string(&line));
    buffer_free(&line);
}

void record_summary_print(struct session *session, uint64_t own_cpu_time)
{
    say("%.2f s wall, %.2f s CPU; eprof itself used %.3f s (%.1f%% of a core)", seconds(session->wall_time),
        seconds(session->cpu_time), seconds(own_cpu_time), percent(own_cpu_time, session->wall_time));
    if (session->plan.etm == ETM_OFF || session->totals.samples || session->totals.lost)
        print_samples(session);
    print_cut_causes(session);
    print_advice(session);
}

/* The status line and the closing summary of a recording. */
#include "record/cmd_record_summary.h"
#include "base/clock.h"
#include "base/file.h"
#include "decode/model/advice.h"
#include "decode/model/findings.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    EVENTS_SHOWN = 3,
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
    const struct sample_tally *tally = &session->tally;
    const struct weighing weighing = weighing_of_event(sample_tally_main_event(tally, &session->catalog));
    const double complete = sample_tally_complete_percent(tally, &session->catalog, &weighing);
    char stacks[32] = "";
    if (complete >= 0)
        snprintf(stacks, sizeof stacks, "%.1f%% complete, ", complete);
    char size[16];
    char line[128];
    snprintf(line, sizeof line, "eprof: %s %.1f s, %" PRIu64 " samples, %" PRIu64 " lost, %s%s",
             session->is_paused ? "paused at" : "recording for", seconds(clock_now() - session->start_time),
             tally->samples, tally->lost, stacks, format_size(trace_size, size));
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

static void print_findings(struct session *session)
{
    const struct catalog *catalog = &session->catalog;
    struct sample_tally *tally = &session->tally;
    struct findings findings = {.failed = !sample_tally_sort_cuts(tally)};
    findings_add_run(&findings, catalog, &tally->pauses, NULL);
    findings_add_samples(&findings, catalog, tally);
    bool is_explained = false;
    VEC_EACH (finding, &findings)
        is_explained |= finding->kind == FINDING_WAITING || finding->kind == FINDING_PAUSE;
    const uint32_t main_event = sample_tally_main_event(tally, catalog);
    if (!is_explained && tally->samples < FEW_SAMPLES && session->plan.etm == ETM_OFF &&
        !session->plan.follows_waits && session->wall_time > NS_PER_SECOND / 100)
        findings_add_count(&findings, catalog, tally->samples ? main_event : 0,
                           tally->samples ? tally->events.items[main_event].all : (struct amount){0},
                           FEW_SAMPLES);
    VEC_EACH (finding, &findings)
        say("%s", finding->text);
    VEC_FREE(&findings);
}

/* Names only the events that fired, since a wildcard may stand for hundreds. */
static size_t append_events(struct buffer *line, const struct session *session)
{
    const struct sample_tally *tally = &session->tally;
    size_t count = 0;
    for (size_t id = 0; id < tally->events.count; id++)
        if (tally->events.items[id].all.samples && count++ < EVENTS_SHOWN)
            buffer_printf(line, "%s%s", count > 1 ? " + " : " of ",
                          session->catalog.event_types.items[id].name);
    if (count > EVENTS_SHOWN)
        buffer_printf(line, " + %zu more", count - EVENTS_SHOWN);
    return count;
}

static void print_samples(const struct session *session)
{
    const struct catalog *catalog = &session->catalog;
    const struct sample_tally *tally = &session->tally;
    struct buffer line = {0};
    buffer_printf(&line, "%" PRIu64 " samples", tally->samples);
    const size_t event_count = append_events(&line, session);
    buffer_printf(&line, ", %" PRIu64 " lost", tally->lost);
    const struct weighing weighing = weighing_of_event(sample_tally_main_event(tally, catalog));
    const double complete = sample_tally_complete_percent(tally, catalog, &weighing);
    if (complete >= 0) {
        buffer_printf(&line, ", %.1f%% of stacks complete", complete);
        if (event_count > 1)
            buffer_printf(&line, " in %s", catalog->event_types.items[weighing.event_type].name);
    }
    say("%s", buffer_string(&line));
    buffer_free(&line);
}

void record_summary_print(struct session *session, uint64_t own_cpu_time)
{
    say("%.2f s wall, %.2f s CPU; eprof itself used %.3f s (%.1f%% of a core)", seconds(session->wall_time),
        seconds(session->cpu_time), seconds(own_cpu_time), percent(own_cpu_time, session->wall_time));
    if (session->plan.etm == ETM_OFF || session->tally.samples || session->tally.lost)
        print_samples(session);
    if (session->plan.heap_interval)
        say("%" PRIu64 " blocks of the heap were sampled; `eprof report` shows the peak and the leaks",
            session->tally.blocks);
    if (session->tally.spans)
        say("%" PRIu64 " spans; `eprof report --spans` explains the slowest", session->tally.spans);
    else if (session->plan.has_spans)
        say("%s", advice_on_no_spans);
    print_findings(session);
}

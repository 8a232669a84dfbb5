/* `report --waits`. A wait's blocked part and its runnable part are listed apart. */
#include "report/profile/keyed_sums.h"
#include "report/views/stalls.h"

enum {
    CAUSES_SHOWN = 10,
    IDLE_CAUSES_SHOWN = 3,
    WAITS_EXPLAINED = 2000
};

struct piece {
    const struct wait *wait;
    struct interval time;
    enum thread_state state;
    bool is_idle;
};

struct pieces {
    VEC(struct piece);
};

static int longest_first(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    const int order = COMPARE(interval_length(b->time), interval_length(a->time));
    return order ? order : COMPARE(a->time.start, b->time.start);
}

static bool list_pieces(struct pieces *pieces, const struct stall_view *view)
{
    struct profile *profile = view->profile;
    VEC_EACH (wait, &profile->activity.waits)
        for (enum thread_state state = STATE_RUNNABLE; state < STATE_COUNT; state++) {
            const struct interval time = interval_overlap(wait_part(wait, state), wait->selected);
            if (interval_length(time) > view->longer_than &&
                filter_passes_stack(&profile->filter, &profile->tree, &profile->labels,
                                    wait->episode.stack) &&
                !VEC_PUSH(pieces, (struct piece){wait, time, state,
                                                 state == STATE_BLOCKED && wait_is_idle(profile, wait)}))
                return false;
        }
    VEC_SORT(pieces, longest_first);
    return true;
}

static bool began_earlier(const struct profile *profile, const struct piece *piece)
{
    const struct episode *episode = &piece->wait->episode;
    return piece->time.start == episode->time.start &&
           (episode->stack == CUT_EARLIER_WAIT ||
            episode->time.start == profile->inputs.files.items[input_of_task(episode->task)].floor);
}

static void print_json(const struct stall_view *view, const struct pieces *pieces)
{
    struct profile *profile = view->profile;
    struct json json = {view->terminal->out, .line_depth = 2, .is_spaced = true};
    json_object(&json, NULL);
    json_array(&json, "waits");
    for (size_t i = 0; i < MIN_OF(pieces->count, view->rows ? view->rows : SIZE_MAX); i++) {
        const struct piece *piece = &pieces->items[i];
        const struct cause cause = cause_of_wait(profile, piece->wait, piece->state);
        json_object(&json, NULL);
        stretch_put_json(&json, &profile->inputs.catalog, piece->wait->episode.thread, piece->time);
        json_string(&json, "state", thread_state_names[piece->state]);
        json_bool(&json, "idle", piece->is_idle);
        json_bool(&json, "began_earlier", began_earlier(profile, piece));
        cause_put_json(&json, profile, &cause);
        json_end(&json);
    }
    json_end(&json);
    json_end(&json);
}

/* The sums of a cause. */
enum {
    COUNT,
    TIME,
    LONGEST
};

/* Nobody is to blame for an idle wait. */
static struct cause cause_of_piece(struct profile *profile, const struct piece *piece)
{
    struct cause cause = cause_of_wait(profile, piece->wait, piece->state);
    return piece->is_idle ? (struct cause){cause.division, .stack = cause.stack} : cause;
}

static void print_piece(const struct stall_view *view, const struct piece *piece, const uint64_t *sums)
{
    const struct episode *episode = &piece->wait->episode;
    const struct cause cause = cause_of_piece(view->profile, piece);
    struct buffer thread = {0};
    thread_append_text(&thread, &view->profile->inputs.catalog, episode->thread);
    terminal_line(view->terminal, TINT_BOLD, 4, "  %s was %s for %s at +%.3f s%s", buffer_string(&thread),
                  thread_state_names[piece->state], duration_text((double)interval_length(piece->time)).text,
                  seconds_into_recording(view->profile, episode->task, piece->time.start),
                  began_earlier(view->profile, piece) ? ", since before the recording" : "");
    cause_print(view, &cause);
    if (sums[COUNT] > 1)
        terminal_line(view->terminal, TINT_DIM, 8,
                      "      %s of the longest waits had this cause, and took %s",
                      count_text(sums[COUNT]).text, duration_text((double)sums[TIME]).text);
    buffer_free(&thread);
}

static void print_some(const struct stall_view *view, const struct pieces *pieces, bool is_idle)
{
    struct profile *profile = view->profile;
    struct keyed_sums causes = {0};
    for (size_t i = 0; i < pieces->count && causes.total.sums[COUNT] < WAITS_EXPLAINED; i++) {
        const struct piece *piece = &pieces->items[i];
        if (piece->is_idle != is_idle)
            continue;
        const struct cause cause = cause_of_piece(profile, piece);
        const size_t known = causes.count;
        const size_t row =
            KEYED_SUMS_ADD(&causes,
                           {cause_key(profile, &cause),
                            profile->inputs.catalog.threads.items[piece->wait->episode.thread].name},
                           {[COUNT] = 1, [TIME] = interval_length(piece->time)});
        if (causes.count > known)
            causes.items[row].sums[LONGEST] = i;
    }
    if (causes.count) {
        fputc('\n', view->terminal->out);
        terminal_line(view->terminal, TINT_BOLD, 0,
                      is_idle ? "Idle waits: the thread slept, or waited for work"
                              : "The longest waits, one for each cause");
    }
    const size_t most = MIN_OF(causes.count, view->rows ? view->rows
                                             : is_idle  ? IDLE_CAUSES_SHOWN
                                                        : CAUSES_SHOWN);
    size_t shown = 0;
    for (; shown < most; shown++) {
        const uint64_t *sums = causes.items[shown].sums;
        if (!view->rows && sums[TIME] < causes.items[0].sums[TIME] / 200)
            break;
        print_piece(view, &pieces->items[sums[LONGEST]], sums);
    }
    terminal_more(view->terminal, causes.count - shown);
    profile->tree.failed |= causes.failed;
    keyed_sums_free(&causes);
}

enum status waits_print(const struct stall_view *view, struct error *error)
{
    struct profile *profile = view->profile;
    bool has_waits = false;
    VEC_EACH (input, &profile->inputs.files)
        has_waits |= input->has_waits;
    if (!has_waits)
        return FAIL(error, STATUS_NOT_FOUND, "the recording has no waits; record with --off-cpu");
    struct pieces pieces = {0};
    const bool has_memory = list_pieces(&pieces, view);
    if (view->is_json) {
        print_json(view, &pieces);
    } else if (pieces.count) {
        print_some(view, &pieces, false);
        print_some(view, &pieces, true);
    } else {
        terminal_line(view->terminal, TINT_NONE, 0, "No wait is that long and passes the filters.");
    }
    VEC_FREE(&pieces);
    return has_memory && !profile->tree.failed && !profile->labels.failed ? STATUS_OK : FAIL_NO_MEMORY(error);
}

/* How far the recording can be trusted, and what else it saw. */
#include "decode/model/advice.h"
#include "report/page/page.h"

#include <inttypes.h>

bool page_note_loss(struct page *page, const struct event *event)
{
    const struct inputs *inputs = &page->profile->inputs;
    const uint64_t end = inputs_elapsed(inputs, event->time);
    return VEC_PUSH(&page->losses,
                    (struct loss){{end - MIN_OF(end, event->lost.span), end}, event->lost.count});
}

/* Opens a row, and writes the texts that it starts with. The list ends with NULL. */
static void begin_row(struct json *json, const char *const *texts)
{
    json_array(json, NULL);
    for (; *texts; texts++)
        json_string(json, NULL, *texts);
}
#define BEGIN_ROW(json, ...) begin_row(json, (const char *const[]){__VA_ARGS__, NULL})

static void put_doubts(struct json *json, const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    const struct catalog *catalog = &profile->inputs.catalog;
    json_string(json, "forMoreSamples", advice_on_few_samples(catalog, NULL).text);
    json_array(json, "cuts");
    VEC_EACH (cut, &quality->tally.cuts) {
        BEGIN_ROW(json, cut->file, cut_describe(cut->reason)->cause,
                  advice_on_cut(catalog, cut->reason, cut->depth).text);
        json_printf(json, NULL, "%" PRIu64 ",%.1f,%u", cut->amount.samples, cut->percent, cut->event_type);
        json_end(json);
    }
    json_end(json);
    json_array(json, "findings");
    VEC_EACH (finding, &quality->findings)
        if (finding->kind != FINDING_CUT) {
            BEGIN_ROW(json, finding_name(finding->kind)->title, finding->text);
            json_bool(json, NULL, finding_is_warning(finding));
            json_end(json);
        }
    json_end(json);
    json_array(json, "notes");
    VEC_EACH (note, &quality->notes)
        json_string(json, NULL, *note);
    json_end(json);
}

static void put_surroundings(struct json *json, const struct profile *profile)
{
    json_array(json, "facts");
    VEC_EACH (fact, &profile->inputs.catalog.facts) {
        BEGIN_ROW(json, fact->key, fact->value);
        json_end(json);
    }
    json_end(json);
    json_array(json, "inputs");
    VEC_EACH (input, &profile->inputs.files) {
        BEGIN_ROW(json, input->path);
        json_uint(json, NULL, input->summary.damaged_bytes);
        json_end(json);
    }
    json_end(json);
    json_array(json, "markers");
    VEC_EACH (marker, &profile->quality.markers) {
        BEGIN_ROW(json, marker->text);
        json_uint(json, NULL, marker->time);
        json_end(json);
    }
    json_end(json);
    json_array(json, "gauges");
    VEC_EACH (gauge, &profile->quality.gauges) {
        BEGIN_ROW(json, gauge->name);
        json_printf(json, NULL, "%d,%" PRId64 ",%.0f,%" PRId64, gauge->kind == GAUGE_CPU_KHZ, gauge->lowest,
                    gauge->sum / (double)gauge->readings, gauge->highest);
        json_end(json);
    }
    json_end(json);
}

void page_put_quality(struct page *page)
{
    const struct quality *quality = &page->profile->quality;
    json_uint(&page->json, "samples", quality->samples);
    json_uint(&page->json, "lost", quality->lost);
    json_bool(&page->json, "finished", quality->finished);
    put_doubts(&page->json, page->profile);
    put_surroundings(&page->json, page->profile);
    const struct loss *losses = page->losses.items;
    PAGE_COLUMN(page, "loss.start", page->losses.count, losses[row].time.start);
    PAGE_COLUMN(page, "loss.length", page->losses.count, interval_length(losses[row].time));
    PAGE_COLUMN(page, "loss.count", page->losses.count, losses[row].count);
}

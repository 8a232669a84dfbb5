#include "report/export/export.h"
#include "report/export/tracks.h"
#include "report/page/page.h"
#include "report/text/terminal.h"

static enum status observe(void *context, const struct event *event, struct error *error)
{
    struct page *page = context;
    const bool is_step =
        event->kind == EVENT_SAMPLE &&
        profile_event(page->profile, event->sample.event_type)->origin == ORIGIN_INSTRUCTION_TRACE;
    const bool ok =
        is_step ? page_note_step(page, event) : event->kind != EVENT_LOST || page_note_loss(page, event);
    return ok ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static bool write_page(FILE *out, struct page *page, const struct export_settings *settings)
{
    struct buffer title = {0};
    profile_append_title(&title, page->profile);
    page_begin(page, out, buffer_string(&title));
    page->columns.failed |= title.failed;
    buffer_free(&title);
    page_put_samples(page);
    page_put_quality(page);
    page_put_activity(page);
    page_put_heap(page);
    page_put_calls(page);
    const size_t files =
        settings->profile.labels.lines && !settings->omits_source ? page_put_source(page) : 0;
    if (files)
        say("the page holds the source text of the hot functions, from %zu file%s; --no-source leaves it out",
            files, plural(files));
    return page_end(page, &page->profile->tree);
}

static enum status convert_to_html(const struct output *output, const struct export_settings *settings,
                                   struct invocation *invocation)
{
    struct profile profile;
    struct page page = {.profile = &profile};
    const struct profile_needs needs = {
        .timeline = true, .activity = true, .splits_idle = true, .observer = {observe, &page}};
    enum status status = export_load(&profile, settings, &needs, invocation);
    if (status == STATUS_OK && !write_page(output->file, &page, settings))
        status = FAIL_NO_MEMORY(&invocation->error);
    page_free(&page);
    profile_free(&profile);
    return status;
}

/* A page is text, but megabytes of it that no terminal's user wants. */
const struct export_format html_format = {
    .name = "html", .suffix = ".html", .kind = OUTPUT_BINARY, .convert = convert_to_html};

/* The comparison as a page. */
#include "decode/model/event_words.h"
#include "report/diff/diff.h"
#include "report/page/page.h"

#include <math.h>

static uint64_t rounded(double cost)
{
    return (uint64_t)fmin(round(cost), 0x1p63);
}

static void put_changes(struct page *page, const char *const names[3], const struct changes *changes)
{
    PAGE_COLUMN(page, names[0], changes->count, rounded(changes->items[row].before));
    PAGE_COLUMN(page, names[1], changes->count, rounded(changes->items[row].after));
    PAGE_COLUMN(page, names[2], changes->count, changes->items[row].is_significant);
}

static void put_summary(struct json *json, const struct comparison *comparison)
{
    json_object(json, "diff");
    json_string(json, "subject", comparison_subject(comparison));
    json_string(json, "unit", unit_name(comparison->measure.unit));
    json_uint(json, "before", rounded(comparison->whole.before));
    json_uint(json, "after", rounded(comparison->whole.after));
    json_bool(json, "isSignificant", comparison->whole.is_significant);
    json_bool(json, "isScaled", comparison->experiment.shares_only);
    json_string(json, "resolution", comparison_describe_resolution(comparison).text);
    json_string(json, "trouble",
                comparison->endings.outcome == OUTCOME_PASS ? "" : comparison->endings.reason.message);
    json_array(json, "warnings");
    VEC_EACH (warning, &comparison->warnings)
        json_string(json, NULL, *warning);
    json_end(json);
    json_end(json);
}

enum status comparison_write_html(FILE *out, const struct comparison *comparison, struct profile *profile,
                                  struct error *error)
{
    struct page page = {.profile = profile};
    page_begin(&page, out, comparison_title(comparison).text);
    put_summary(&page.json, comparison);
    page_put_quality(&page);
    put_changes(&page, (const char *const[]){"path.before", "path.after", "path.isSignificant"},
                &comparison->of_paths);
    put_changes(&page, (const char *const[]){"label.before", "label.after", "label.isSignificant"},
                &comparison->of_labels);
    const bool ok = page_end(&page, &comparison->folded.tree);
    page_free(&page);
    return ok ? STATUS_OK : FAIL_NO_MEMORY(error);
}

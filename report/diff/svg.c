/* A comparison as a flame graph. */
#include "decode/model/event_words.h"
#include "report/diff/diff.h"
#include "report/export/flame_svg.h"

#include <math.h>

struct comparison_title comparison_title(const struct comparison *comparison)
{
    const struct inputs *inputs = &comparison->profile->inputs;
    struct comparison_title title;
    snprintf(title.text, sizeof title.text, "From %.200s to %.200s", inputs->files.items[0].path,
             inputs->files.items[comparison->experiment.runs[SIDE_OLD]].path);
    return title;
}

enum status comparison_write_svg(FILE *out, const struct comparison *comparison, struct error *error)
{
    const size_t count = comparison->of_paths.count;
    uint64_t *totals = calloc(count, sizeof *totals);
    uint64_t *old_totals = calloc(count, sizeof *old_totals);
    bool *significant = calloc(count, sizeof *significant);
    const bool ok = totals && old_totals && significant;
    for (size_t node = 0; ok && node < count; node++) {
        const struct change change = comparison->of_paths.items[node];
        /* Rounded down, so that children never outgrow their parent. */
        totals[node] = fmin(change.after, 0x1p63);
        old_totals[node] = fmin(change.before, 0x1p63);
        significant[node] = change.is_significant;
    }
    const struct comparison_title title = comparison_title(comparison);
    const struct flame_graph graph = {
        title.text,
        comparison->measure.unit != UNIT_EVENTS
            ? unit_name(comparison->measure.unit)
            : profile_event(comparison->profile, comparison->measure.event)->name,
        &comparison->folded.tree,
        &comparison->profile->labels,
        totals,
        old_totals,
        significant};
    const enum status status = ok && flame_svg_write(out, &graph) ? STATUS_OK : FAIL_NO_MEMORY(error);
    free(totals);
    free(old_totals);
    free(significant);
    return status;
}

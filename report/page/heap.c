/* The heap over time, as the changes of each allocation site. */
#include "report/page/page.h"

/* A site that the filters refuse gets node 0, which the page skips. */
static node_id node_of_site(struct page *page, const struct allocation_site *site)
{
    return page_shows_stack(page, site->stack)
               ? call_tree_of_stack(&page->profile->tree, &page->profile->labels, site->stack)
               : 0;
}

void page_put_heap(struct page *page)
{
    const struct heap *heap = &page->profile->heap;
    if (!heap->interval)
        return;
    /* The steps are those of the last recording alone. */
    const size_t count = page->profile->inputs.files.count == 1 ? heap->steps.count : 0;
    json_object(&page->json, "heap");
    json_uint(&page->json, "interval", heap->interval);
    json_uint(&page->json, "stepLength", heap->step_length);
    json_uint(&page->json, "peakTime", heap->peak_time);
    json_end(&page->json);
    const struct allocation_site *sites = heap->sites.items;
    const struct heap_step *steps = heap->steps.items;
    PAGE_COLUMN(page, "site.thread", heap->sites.count, sites[row].thread);
    PAGE_COLUMN(page, "site.node", heap->sites.count, node_of_site(page, &sites[row]));
    PAGE_COLUMN(page, "heap.step", count, steps[row].number);
    PAGE_COLUMN(page, "heap.site", count, steps[row].site);
    PAGE_COLUMN(page, "heap.live", count, steps[row].has_exited ? 0 : steps[row].live);
    PAGE_COLUMN(page, "heap.total", count, steps[row].total);
}

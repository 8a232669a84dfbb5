#include "decode/etm/totals.h"

void etm_totals_add_gap(struct etm_totals *totals, const struct etm_gap *gap)
{
    for (struct etm_gap *known = totals->gaps; known < totals->gaps + totals->gap_count; known++) {
        if (known->lowest.image != gap->lowest.image || known->cause != gap->cause)
            continue;
        known->count += gap->count;
        if (gap->lowest.address < known->lowest.address)
            known->lowest = gap->lowest;
        return;
    }
    if (totals->gap_count < ETM_MAX_GAPS)
        totals->gaps[totals->gap_count++] = *gap;
    else
        totals->other_gaps += gap->count;
}

void etm_totals_add(struct etm_totals *totals, const struct etm_totals *more)
{
    totals->ranges += more->ranges;
    totals->instructions += more->instructions;
    totals->pathless_instructions += more->pathless_instructions;
    totals->skipped_atoms += more->skipped_atoms;
    totals->overflows += more->overflows;
    totals->other_gaps += more->other_gaps;
    for (size_t class = 0; class < BYTE_CLASS_COUNT; class ++)
        totals->bytes[class] += more->bytes[class];
    for (size_t i = 0; i < more->gap_count; i++)
        etm_totals_add_gap(totals, &more->gaps[i]);
}

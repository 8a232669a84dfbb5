#include "decode/kernel/counter_clock.h"

void counter_clock_store(struct catalog *catalog, const struct counter_clock *clock)
{
    catalog_set_number(catalog, COUNTER_CLOCK_FACT "shift", clock->shift);
    catalog_set_number(catalog, COUNTER_CLOCK_FACT "mult", clock->multiplier);
    catalog_set_number(catalog, COUNTER_CLOCK_FACT "zero", clock->zero);
    catalog_set_number(catalog, COUNTER_CLOCK_FACT "cycles", clock->cycles);
    catalog_set_number(catalog, COUNTER_CLOCK_FACT "mask", clock->mask);
}

struct counter_clock counter_clock_load(const struct catalog *catalog)
{
    return (struct counter_clock){
        .shift = catalog_number(catalog, COUNTER_CLOCK_FACT "shift"),
        .multiplier = catalog_number(catalog, COUNTER_CLOCK_FACT "mult"),
        .zero = catalog_number(catalog, COUNTER_CLOCK_FACT "zero"),
        .cycles = catalog_number(catalog, COUNTER_CLOCK_FACT "cycles"),
        .mask = catalog_number(catalog, COUNTER_CLOCK_FACT "mask"),
    };
}

uint64_t counter_clock_time(const struct counter_clock *clock, uint64_t count)
{
    if (!clock->multiplier || clock->shift >= 64)
        return 0;
    if (clock->mask)
        count = clock->cycles + ((count - clock->cycles) & clock->mask);
    const uint64_t whole = count >> clock->shift;
    const uint64_t fraction = count & (BIT(clock->shift) - 1);
    return clock->zero + whole * clock->multiplier + (fraction * clock->multiplier >> clock->shift);
}

#include "record/session/traits.h"

#include "decode/model/advice.h"
#include "record/sampler/sampler.h"

static bool needs_perf_beside_off_cpu(const struct record_plan *plan)
{
    struct record_plan without = *plan;
    without.follows_waits = false;
    return ptrace_sampler_lacks(&without) != NULL;
}

void record_plan_keep_traits(const struct record_plan *plan, struct catalog *catalog)
{
    const struct target_settings *target = &plan->settings->target;
    const struct sampling_settings *sampling = &plan->settings->sampling;
    const bool chose_ptrace =
        sampling->wall || (sampling->call_graph && !strcmp(sampling->call_graph, "full"));
    const bool has[TRAIT_COUNT] = {
        [TRAIT_WHOLE_CPUS] = plan->scope == SCOPE_SYSTEM,
        [TRAIT_OFF_CPU] = plan->follows_waits,
        [TRAIT_NEEDS_PERF] = needs_perf_beside_off_cpu(plan),
        [TRAIT_LACKS_PERF] = plan->mode == UNWIND_FULL && !chose_ptrace,
        [TRAIT_FREQUENCY] = sampling->frequency.given,
        [TRAIT_OWN_RATES] = record_plan_mentions(plan, "period=") || record_plan_mentions(plan, "freq="),
        [TRAIT_PARTIAL] = !plan->inherits || target->threads_only || target->cpus,
        [TRAIT_STARTS_PAUSED] = plan->starts_paused,
        [TRAIT_SPANS] = plan->has_spans,
    };
    uint32_t traits = 0;
    for (size_t trait = 0; trait < TRAIT_COUNT; trait++)
        traits |= has[trait] ? BIT(trait) : 0;
    advice_keep_traits(catalog, traits);
}

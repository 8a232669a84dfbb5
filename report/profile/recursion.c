#include "report/profile/recursion.h" /* HOT FILE: the build compiles it for speed. */

/* The folded path that leads to a node of the source, as a list of earlier nodes of the source. */
struct step {
    node_id previous;
    uint32_t turns;
    uint8_t cycle_length;
    bool in_use;
    float weight; /* of the stacks whose lists pass it */
};

/* The node at which the previous turn ended, if `node` completes a cycle for the second time; else 0. */
static node_id end_of_previous_turn(const struct call_tree *source, const struct step *steps, node_id node,
                                    unsigned longest_cycle, unsigned *length)
{
    node_id end = node;
    for (*length = 1; *length <= longest_cycle && (end = steps[end].previous); ++*length) {
        node_id newer = node;
        node_id older = end;
        while (newer != end && older && source->items[newer].label == source->items[older].label) {
            newer = steps[newer].previous;
            older = steps[older].previous;
        }
        if (newer == end)
            return end;
    }
    return 0;
}

static void place_nodes(struct folded_tree *folded, const struct call_tree *source, struct step *steps,
                        unsigned longest_cycle)
{
    for (node_id node = 1; node < source->count; node++) {
        const struct call_node *call = &source->items[node];
        if (!steps[node].in_use)
            continue;
        steps[node] = (struct step){call->parent, 1, .cycle_length = 1};
        unsigned length;
        const node_id end = end_of_previous_turn(source, steps, node, longest_cycle, &length);
        if (end)
            steps[node] = (struct step){steps[end].previous,
                                        steps[end].cycle_length == length ? steps[end].turns + 1 : 2,
                                        .cycle_length = length};
        folded->of_nodes[node] =
            end ? folded->of_nodes[end]
                : call_tree_child(&folded->tree, folded->of_nodes[call->parent], call->label);
    }
}

bool fold_recursion(struct folded_tree *folded, const struct call_tree *source, const uint64_t *own_weights,
                    unsigned longest_cycle)
{
    *folded = (struct folded_tree){.of_nodes = calloc(source->count, sizeof *folded->of_nodes)};
    struct step *steps = calloc(source->count, sizeof *steps);
    bool ok = steps && folded->of_nodes && call_tree_init(&folded->tree);
    for (size_t node = source->count - 1; ok && node > 0; node--)
        if (own_weights[node] || steps[node].in_use)
            steps[node].in_use = steps[source->items[node].parent].in_use = true;
    if (ok)
        place_nodes(folded, source, steps, longest_cycle);
    ok = ok && !folded->tree.failed && VEC_EXTEND_TO(&folded->turns, folded->tree.count);
    /* Only the last turn of a cycle is on a stack's list, and it has the whole count. */
    for (size_t node = source->count - 1; ok && node > 0; node--) {
        const struct step *step = &steps[node];
        const float weight = step->weight + (float)own_weights[node];
        if (weight == 0)
            continue;
        steps[step->previous].weight += weight;
        turns_merge(&folded->turns.items[folded->of_nodes[node]],
                    (struct turns){step->turns, step->turns, step->cycle_length, step->turns, weight});
    }
    free(steps);
    return ok;
}

void folded_tree_free(struct folded_tree *folded)
{
    call_tree_free(&folded->tree);
    VEC_FREE(&folded->turns);
    free(folded->of_nodes);
    folded->of_nodes = NULL;
}

void turns_merge(struct turns *into, struct turns more)
{
    into->weight += more.weight;
    if (more.weight > 0)
        into->mean += (more.mean - into->mean) * more.weight / into->weight;
    if (!into->fewest || (more.fewest && more.fewest < into->fewest))
        into->fewest = more.fewest;
    if (more.most > into->most) {
        into->most = more.most;
        into->cycle_length = more.cycle_length;
    }
}

void turns_append(struct buffer *out, struct turns turns)
{
    if (turns.most < 2)
        return;
    buffer_printf(out, " [recursion");
    if (turns.cycle_length == 2)
        buffer_printf(out, " with its caller");
    else if (turns.cycle_length > 2)
        buffer_printf(out, " with its last %u callers", turns.cycle_length - 1);
    if (turns.fewest == turns.most)
        buffer_printf(out, " x%u]", turns.most);
    else if (turns.most - turns.fewest < 4)
        buffer_printf(out, " x%u-%u]", turns.fewest, turns.most);
    else
        buffer_printf(out, " x%u-%u, mean %.0f]", turns.fewest, turns.most, turns.mean);
}

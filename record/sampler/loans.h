/* Stack copies that the main thread reads where the kernel wrote them, in the rings. The drain's thread may
 * recall them at any moment, to give the rings their room back. The borrower takes no lock to find that out.
 */
#pragma once

#include "decode/machine/machine.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    MOST_LOANS = 16
};

struct lent_stack {
    struct stack_loan loan;
    size_t record_end; /* of its sample, in the block that holds that */
    struct bytes copy; /* made by a recall */
    struct loans *owner;
};

struct loans {
    struct lent_stack items[MOST_LOANS];
    size_t count;
    size_t lent_bytes;
    size_t last_used; /* how much of its copy the last sample's frames took; only for the main thread */
    atomic_bool are_recalled;
    struct buffer copies;
    pthread_mutex_t *lock; /* held for each function below, other than the first two */
};

/* False when memory runs out. */
bool loans_init(struct loans *loans, pthread_mutex_t *lock);
void loans_free(struct loans *loans);

/* Gives whether there is room for another. */
bool loans_add(struct loans *loans, struct bytes stack, struct register_set registers, size_t record_end);
/* Copies the stacks, after which their memory may be overwritten. */
void loans_recall(struct loans *loans);
/* The borrower has finished with all of them. */
void loans_end(struct loans *loans);

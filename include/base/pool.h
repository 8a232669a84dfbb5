/* Memory for the verbs that read a recording and then exit. They build many hash tables and vectors, and with
 * musl's malloc a third of their time goes to page faults and munmap. After pool_start, the static build
 * takes its first 32 MiB from one region of huge pages, and never gives that back. The recorder, which must
 * stay small, never starts the pool. */
#pragma once

/* Call it before any second thread runs. It does nothing in a build with the host's libc. */
void pool_start(void);

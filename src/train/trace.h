/* --trace: each rank notes its collectives and spans of work in memory, and now and then sends
 * them to rank 0, which appends them to ledger.jsonl and trace.json. Every call accepts NULL. */
#ifndef LK_TRAIN_TRACE_H
#define LK_TRAIN_TRACE_H

#include "comm/collectives.h"
#include "lockstep/tensor.h"

typedef struct lk_trace lk_trace;

typedef enum lk_span {
    LK_SPAN_FORWARD = 1,
    LK_SPAN_BACKWARD, /* includes the output head's forward, which is fused with it */
    LK_SPAN_GRADIENT_SYNC,
    LK_SPAN_UPDATE,
    LK_SPAN_VALIDATION,
    LK_SPAN_SAVE
} lk_span;

/* Collective. Only rank 0 uses `folder`. Close it also on failure. */
lk_status lk_trace_open(lk_comm *comm, const lk_tensor_table *table, const char *folder,
                        lk_trace **trace);
void lk_trace_close(lk_trace *trace);

/* The step that spans belong to from now on. */
void lk_trace_step(lk_trace *trace, int64_t step);
void lk_trace_span(lk_trace *trace, lk_span span, double start, double end);

/* Whether it is time for all ranks to flush. */
bool lk_trace_is_filling_up(const lk_trace *trace);

/* Collective. Both files are whole afterwards. */
lk_status lk_trace_flush(lk_trace *trace);

#endif

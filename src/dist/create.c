#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/tensor_table.h"
#include "dist/internal.h"
#include "optim/rules.h"

lk_dist_config lk_dist_defaults(void) {
    return (lk_dist_config){
        .optimizer = {.kind = LK_ADAMW, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8},
        .sharding = {.stage = 2,
                     .layout = LK_LAYOUT_RANGE,
                     .overlap_grad_reduce = true,
                     .overlap_param_gather = true,
                     .overlap_gather_with_update = true},
        .threads = 1};
}

static lk_status check_groups(const lk_dist_config *config) {
    for (int t = 0; t < config->table.tensor_count; t++) {
        const lk_tensor_spec *tensor = &config->table.tensors[t];
        if (!config->groups || tensor->group >= config->group_count)
            return lk_fail(LK_BAD_INPUT, "tensor %s is in parameter group %d, which is not given",
                           tensor->name, tensor->group);
        const lk_param_group *group = &config->groups[tensor->group];
        if (!(isfinite(group->lr + group->weight_decay) && group->lr >= 0 &&
              group->weight_decay >= 0))
            return lk_fail(LK_BAD_INPUT,
                           "parameter group %d has the learning rate %g and the "
                           "weight decay %g",
                           tensor->group, group->lr, group->weight_decay);
    }
    return lk_ok();
}

static bool keep_name(lk_arena *arena, const char **name) {
    return !*name || (*name = lk_arena_format(arena, "%s", *name));
}

static lk_status make_plan(lk_dist *dist, const lk_dist_config *given) {
    lk_dist_config *config = &dist->config;
    *config = *given;
    LK_TRY(lk_table_copy(&dist->arena, &given->table, &config->table));
    LK_TRY(check_groups(config));
    LK_TRY(lk_optimizer_check(&config->optimizer));
    config->groups =
        lk_arena_copy(&dist->arena, given->groups, given->group_count, sizeof *given->groups);
    lk_update_rule *rule = &config->optimizer.custom;
    bool kept = config->groups && keep_name(&dist->arena, &rule->name);
    for (int state = 0; state < LK_MAX_STATES; state++)
        kept = kept && keep_name(&dist->arena, &rule->state_names[state]);
    if (!kept) return lk_out_of_memory();
    dist->state_count = lk_optimizer_state_count(&config->optimizer);
    LK_TRY(lk_plan_create(&dist->arena, &config->table, &config->sharding,
                          lk_comm_world_size(dist->comm), &dist->plan));
    return lk_schedule_create(&dist->arena, &dist->plan, &dist->schedule);
}

/* A line per fact, so that a difference between ranks can be quoted. */
static void describe(const lk_dist *dist, FILE *text) {
    const lk_sharding *sharding = &dist->plan.sharding;
    const lk_optimizer *optimizer = &dist->config.optimizer;
    const lk_tensor_table *table = &dist->plan.table;
    fprintf(text, "version %s\n", LK_VERSION);
    for (const lk_tensor_spec *t = table->tensors; t < table->tensors + table->tensor_count; t++)
        fprintf(text, "tensor %s of shape %s in group %d%s\n", t->name,
                lk_describe_shape(t->shape, t->dimensions).text, t->group,
                t->frozen ? ", frozen" : "");
    for (int m = 0; m < table->module_count; m++)
        for (int k = 0; k < table->modules[m].tensor_count; k++)
            fprintf(text, "module %d%s uses %s\n", m, table->modules[m].lookup ? " (lookup)" : "",
                    table->tensors[table->modules[m].tensors[k]].name);
    for (int g = 0; g < dist->config.group_count; g++)
        fprintf(text, "group %d with lr %.17g and weight_decay %.17g\n", g,
                dist->config.groups[g].lr, dist->config.groups[g].weight_decay);
    fprintf(text,
            "optimizer %s with %d states\nbeta1 %.17g\nbeta2 %.17g\nepsilon %.17g\n"
            "momentum %.17g\nmax_gradient_norm %.17g\n",
            lk_optimizer_name(optimizer), dist->state_count, optimizer->beta1, optimizer->beta2,
            optimizer->epsilon, optimizer->momentum, optimizer->max_gradient_norm);
    fprintf(text,
            "stage %d\nlayout %d\nbucket_bytes %" PRId64 "\noverlap_grad_reduce %d\n"
            "overlap_param_gather %d\noverlap_gather_with_update %d\nany_gradient_order %d\n"
            "sync_once_per_step %d\n",
            sharding->stage, (int)sharding->layout, sharding->bucket_bytes,
            sharding->overlap_grad_reduce, sharding->overlap_param_gather,
            sharding->overlap_gather_with_update, sharding->any_gradient_order,
            sharding->sync_once_per_step);
}

static lk_status compare_with_other_ranks(const lk_dist *dist) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream) describe(dist, stream);
    bool written = stream && fclose(stream) == 0;
    lk_status status = lk_coll_agree(dist->comm, written ? lk_ok() : lk_out_of_memory());
    if (!status.code) status = lk_coll_compare(dist->comm, "the tensors and settings", text);
    free(text);
    return status;
}

static bool allocate_buffer(lk_dist *dist, lk_flat_buffer *buffer, int64_t bytes, bool sharded) {
    bytes = bytes ? bytes : (int64_t)sizeof(float); /* so that an empty shard has an address */
    *buffer = (lk_flat_buffer){dist->device->ops->allocate(dist->device, bytes), bytes, sharded};
    return buffer->data != NULL;
}

static lk_status allocate_buffers(lk_dist *dist) {
    int stage = dist->plan.sharding.stage;
    lk_dist_memory memory = lk_dist_memory_held(dist);
    bool allocated = allocate_buffer(dist, &dist->weights, memory.weights, stage >= 3) &&
                     allocate_buffer(dist, &dist->gradients, memory.gradients, stage >= 2) &&
                     allocate_buffer(dist, &dist->gradient_pool, memory.gradient_pool, false) &&
                     allocate_buffer(dist, &dist->inbox, memory.inbox, false) &&
                     allocate_buffer(dist, &dist->weight_pool, memory.weight_pool, false);
    for (int state = 0; state < dist->state_count; state++)
        allocated = allocated && allocate_buffer(dist, &dist->states[state],
                                                 memory.optimizer / dist->state_count, stage >= 1);
    if (allocated) return lk_ok();
    return lk_fail(LK_NO_MEMORY,
                   "out of memory for %" PRId64 " MiB of weights, gradients and "
                   "optimizer state; use a higher stage or more ranks",
                   (memory.weights + memory.gradients + memory.optimizer) >> 20);
}

static lk_status allocate_bookkeeping(lk_dist *dist) {
    const lk_plan *plan = &dist->plan;
    lk_arena *arena = &dist->arena;
    int tensors = plan->table.tensor_count;
    int64_t summary_bytes = lk_rank_summary_bytes(plan);
    bool allocated =
        (dist->update_counts = lk_arena_allocate(arena, tensors, sizeof(int64_t))) &&
        (dist->position.gradients = lk_arena_allocate(arena, tensors, sizeof(lk_gradient_state))) &&
        (dist->position.held = lk_arena_allocate(arena, tensors, sizeof(bool))) &&
        (dist->position.unmarked = lk_arena_allocate(arena, plan->unit_count, sizeof(int))) &&
        (dist->param_sync.tickets =
             lk_arena_allocate(arena, plan->unit_count, sizeof(lk_ticket))) &&
        (dist->pipeline.gather_tickets =
             lk_arena_allocate(arena, dist->schedule.gathers.count, sizeof(lk_ticket))) &&
        (dist->summaries = lk_arena_allocate(arena, plan->world, (size_t)summary_bytes)) &&
        (dist->segment_space = lk_arena_allocate(arena, plan->most_segments, sizeof(lk_segment))) &&
        (dist->slice_space = lk_arena_allocate(arena, plan->most_segments, sizeof(lk_slice))) &&
        (dist->term_space = lk_arena_allocate(arena, plan->world + 1, sizeof(float *)));
    if (!allocated) return lk_out_of_memory();
    dist->own_summary = (lk_rank_summary *)(dist->summaries + dist->rank * summary_bytes);
    dist->param_sync.next_bucket = plan->bucket_count;
    bool by_tensor = plan->sharding.layout == LK_LAYOUT_TENSOR;
    lk_comm_reserve(dist->comm, (int64_t)plan->world * (by_tensor ? plan->most_segments : 2),
                    (by_tensor ? plan->world : 3) * plan->largest_bucket * (int64_t)sizeof(float));
    return lk_ok();
}

static void poll_transfers(void *comm) {
    lk_comm_poll(comm);
}

static lk_status attach_device(lk_dist *dist, lk_device *device) {
    dist->owns_device = !device;
    lk_device_config own = {.kind = LK_DEVICE_CPU,
                            .threads = dist->config.threads > 0 ? dist->config.threads : 1};
    if (!device) LK_TRY(lk_device_create(&own, &device));
    device->poll = poll_transfers;
    device->poll_context = dist->comm;
    dist->device = device;
    return lk_ok();
}

lk_status lk_dist_create_on(lk_device *device, lk_comm *comm, const lk_dist_config *config,
                            lk_dist **dist) {
    *dist = NULL;
    lk_dist *made = calloc(1, sizeof *made);
    if (!made) return lk_coll_agree(comm, lk_out_of_memory());
    made->comm = comm;
    made->rank = lk_comm_rank(comm);
    lk_status status = lk_coll_agree(comm, make_plan(made, config));
    if (!status.code) status = compare_with_other_ranks(made);
    if (!status.code) {
        status = attach_device(made, device);
        if (!status.code) status = allocate_bookkeeping(made);
        if (!status.code) status = allocate_buffers(made);
        status = lk_coll_agree(comm, status);
    }
    if (status.code)
        lk_dist_destroy(made);
    else
        *dist = made;
    return status;
}

lk_status lk_dist_create(lk_comm *comm, const lk_dist_config *config, lk_dist **dist) {
    return lk_dist_create_on(NULL, comm, config, dist);
}

void lk_dist_destroy(lk_dist *dist) {
    if (!dist) return;
    if (dist->phase != LK_NO_WEIGHTS) lk_dist_start_param_sync(dist); /* others may have */
    lk_comm_wait_all(dist->comm);
    lk_flat_buffer *buffers[5 + LK_MAX_STATES] = {
        &dist->weights, &dist->gradients, &dist->gradient_pool, &dist->inbox, &dist->weight_pool};
    for (int state = 0; state < LK_MAX_STATES; state++)
        buffers[5 + state] = &dist->states[state];
    for (int i = 0; i < 5 + LK_MAX_STATES && dist->device; i++)
        dist->device->ops->release(dist->device, buffers[i]->data, buffers[i]->bytes);
    if (dist->device) dist->device->poll = NULL;
    if (dist->owns_device) lk_device_destroy(dist->device);
    lk_arena_free(&dist->arena);
    free(dist);
}

lk_dist_memory lk_dist_memory_held(const lk_dist *dist) {
    return lk_plan_memory(&dist->plan, &dist->schedule, dist->state_count, dist->rank);
}

lk_comm *lk_dist_comm(const lk_dist *dist) {
    return dist->comm;
}

const lk_dist_config *lk_dist_configuration(const lk_dist *dist) {
    return &dist->config;
}

int64_t *lk_dist_update_counts(const lk_dist *dist) {
    return dist->update_counts;
}

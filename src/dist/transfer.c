/* State passes through one bucket of host memory, so no rank ever holds more than its share.
 * After a reader or writer fails, its rank stays in step with the others until all can be told. */
#include <stdlib.h>

#include "dist/internal.h"

static const int64_t element = sizeof(float);

static lk_flat_buffer *buffer_of(lk_dist *dist, int part) {
    return part == LK_WEIGHTS ? &dist->weights : &dist->states[part];
}

static bool holds_part(const lk_dist *dist, int64_t bucket, int part) {
    return part == LK_WEIGHTS || !dist->plan.units[dist->plan.buckets[bucket].unit].frozen;
}

static float *place_in_bucket(const lk_dist *dist, int64_t bucket, float *host,
                              const lk_slice *slice) {
    return host + slice->offset - dist->plan.buckets[bucket].offset;
}

lk_status lk_dist_prepare_transfer(lk_dist *dist, bool loading) {
    const char *call = loading ? "loading" : "saving";
    if (!loading || dist->phase != LK_NO_WEIGHTS)
        LK_TRY(lk_dist_expect(dist, LK_BETWEEN_STEPS, call));
    if (loading) LK_TRY(lk_dist_expect_released(dist, call));
    return lk_dist_finish_param_sync(dist);
}

static lk_status begin_transfer(lk_dist *dist, bool loading, float **host) {
    LK_TRY(lk_dist_prepare_transfer(dist, loading));
    *host = calloc((size_t)dist->plan.largest_bucket, sizeof **host);
    return lk_coll_agree(dist->comm, *host ? lk_ok() : lk_out_of_memory());
}

static lk_status read_bucket(lk_dist *dist, int64_t bucket, lk_tensor_reader reader, float *host) {
    lk_slice *slices = dist->slice_space;
    int count = lk_plan_slices(&dist->plan, bucket, LK_EVERY_RANK, slices);
    for (const lk_slice *slice = slices; slice < slices + count; slice++)
        LK_TRY(reader.read(reader.context, slice->tensor, slice->first, slice->count,
                           place_in_bucket(dist, bucket, host, slice)));
    return lk_ok();
}

/* A scatter and then an all-gather, so that rank 0 sends each byte at most twice. */
static void spread_bucket(lk_dist *dist, int64_t bucket, lk_flat_buffer *buffer, float *host) {
    const lk_plan *plan = &dist->plan;
    lk_comm_wait(dist->comm,
                 lk_coll_to_owners(dist->comm, lk_plan_label(plan, bucket, LK_PURPOSE_LOAD),
                                   lk_plan_segments(plan, bucket, dist->segment_space), 1, host,
                                   host, 0));
    lk_slice *owned = dist->slice_space;
    int count = lk_plan_slices(plan, bucket, dist->rank, owned);
    for (const lk_slice *slice = owned; slice < owned + count; slice++) {
        const float *values = dist->rank == 0 ? place_in_bucket(dist, bucket, host, slice)
                                              : host + slice->shard_offset - owned->shard_offset;
        dist->device->ops->upload(dist->device, lk_slice_of(buffer, slice), values,
                                  slice->count * element);
    }
    if (!buffer->sharded) lk_dist_share_bucket(dist, bucket, LK_PURPOSE_LOAD, buffer);
    lk_comm_poll(dist->comm);
}

lk_status lk_dist_import(lk_dist *dist, int part, lk_tensor_reader reader) {
    float *host = NULL;
    lk_status status = begin_transfer(dist, true, &host);
    if (!status.code && host) {
        for (int64_t bucket = 0; bucket < dist->plan.bucket_count; bucket++) {
            if (!holds_part(dist, bucket, part) || lk_comm_failed(dist->comm)) continue;
            if (dist->rank == 0 && !status.code) status = read_bucket(dist, bucket, reader, host);
            spread_bucket(dist, bucket, buffer_of(dist, part), host);
        }
        status = lk_coll_agree(dist->comm, status);
        if (status.code || part == LK_WEIGHTS)
            dist->phase = status.code ? LK_NO_WEIGHTS : LK_BETWEEN_STEPS;
    }
    free(host);
    return status;
}

static void download_bucket(lk_dist *dist, int64_t bucket, int rank, const lk_flat_buffer *buffer,
                            float *host) {
    lk_slice *slices = dist->slice_space;
    int count = lk_plan_slices(&dist->plan, bucket, rank, slices);
    for (const lk_slice *slice = slices; slice < slices + count; slice++)
        dist->device->ops->download(dist->device, place_in_bucket(dist, bucket, host, slice),
                                    lk_slice_of(buffer, slice), slice->count * element);
}

static void collect_bucket(lk_dist *dist, int64_t bucket, const lk_flat_buffer *buffer,
                           float *host) {
    const lk_plan *plan = &dist->plan;
    if (!buffer->sharded) {
        if (dist->rank == 0) download_bucket(dist, bucket, LK_EVERY_RANK, buffer, host);
        return;
    }
    download_bucket(dist, bucket, dist->rank, buffer, host);
    lk_comm_wait(dist->comm,
                 lk_coll_from_owners(dist->comm, lk_plan_label(plan, bucket, LK_PURPOSE_SAVE),
                                     lk_plan_segments(plan, bucket, dist->segment_space), 1, NULL,
                                     host));
}

static lk_status write_bucket(lk_dist *dist, int64_t bucket, int rank, lk_tensor_writer writer,
                              float *host) {
    lk_slice *slices = dist->slice_space;
    int count = lk_plan_slices(&dist->plan, bucket, rank, slices);
    for (const lk_slice *slice = slices; slice < slices + count; slice++)
        LK_TRY(writer.write(writer.context, slice->tensor, slice->first, slice->count,
                            place_in_bucket(dist, bucket, host, slice)));
    return lk_ok();
}

lk_status lk_dist_export(lk_dist *dist, int part, bool by_owners, lk_tensor_writer writer) {
    const lk_flat_buffer *buffer = buffer_of(dist, part);
    float *host = NULL;
    lk_status status = begin_transfer(dist, false, &host);
    if (!status.code && host) {
        for (int64_t bucket = 0; bucket < dist->plan.bucket_count; bucket++) {
            if (!holds_part(dist, bucket, part)) continue;
            if (by_owners)
                download_bucket(dist, bucket, dist->rank, buffer, host);
            else
                collect_bucket(dist, bucket, buffer, host);
            lk_comm_poll(dist->comm);
            if (lk_comm_failed(dist->comm)) break;
            if (!status.code && (by_owners || dist->rank == 0))
                status = write_bucket(dist, bucket, by_owners ? dist->rank : LK_EVERY_RANK, writer,
                                      host);
        }
        status = lk_coll_agree(dist->comm, status);
    }
    free(host);
    return status;
}

lk_status lk_dist_broadcast_weights(lk_dist *dist, lk_tensor_reader reader) {
    return lk_dist_import(dist, LK_WEIGHTS, reader);
}

lk_status lk_dist_collect_weights(lk_dist *dist, lk_tensor_writer writer) {
    return lk_dist_export(dist, LK_WEIGHTS, false, writer);
}

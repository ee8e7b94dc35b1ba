/* Matrices of bf16 as the tensor cores want them: spread over the registers of a warp, or in
 * shared memory. instructions.cuh has the layouts.
 *
 * A warp owns BANDS bands of 16 rows. A lane has a share in two rows of each band, so its r-th row
 * lies in band r / 2. SIZE is the head size, padded with zeros. */
#ifndef LK_DEVICE_CUDA_FRAGMENTS_CUH
#define LK_DEVICE_CUDA_FRAGMENTS_CUH

#include "device/cuda/kernel.cuh"

/* Around a loop that indexes registers, which only a constant can. */
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; (index) < (count); (index)++)

constexpr int WARPS = 4, BAND = 16;
constexpr int ROW_LANES = 4; /* lanes that share a row */

static __device__ __forceinline__ int lane_of_thread() {
    return (int)threadIdx.x % WARP;
}

/* Among the warp's rows. */
static __device__ __forceinline__ int own_row(int r) {
    return r * 8 + lane_of_thread() / ROW_LANES;
}

/* The lane's c-th. They come in pairs. */
static __device__ __forceinline__ int own_column(int c) {
    return c / 2 * 8 + lane_of_thread() % ROW_LANES * 2 + c % 2;
}

/* A product's fp32 result. */
template <int BANDS, int COLUMNS> struct sums {
    float tiles[BANDS][COLUMNS / 8][4];

    __device__ __forceinline__ float &at(int r, int c) {
        return tiles[r / 2][c / 2][r % 2 * 2 + c % 2];
    }
};

/* A product's left side. */
template <int BANDS, int COLUMNS> struct operand {
    uint32_t tiles[BANDS][COLUMNS / 16][4];

    /* Columns 2 * pair and 2 * pair + 1 of the lane's own. */
    __device__ __forceinline__ uint32_t &at(int r, int pair) {
        return tiles[r / 2][pair / 2][pair % 2 * 2 + r % 2];
    }
};

/* A product's right side. The padding spreads each load's eight rows over all banks. */
template <int ROWS, int SIZE> struct alignas(16) tile { lk_bf16 rows[ROWS][SIZE + 8]; };

/* One head's rows in global memory, from some row to the last that may be touched. */
struct head_rows {
    lk_bf16 *start;
    int stride, count, size;
};

template <int BANDS, int SIZE>
static __device__ __forceinline__ void read_rows(operand<BANDS, SIZE> &to, head_rows from) {
    UNROLLED (r, 2 * BANDS) {
        const lk_bf16 *row = from.start + own_row(r) * from.stride + own_column(0);
        UNROLLED (pair, SIZE / 8) {
            bool exists = own_row(r) < from.count && pair * 8 < from.size;
            to.at(r, pair) = exists ? *(const uint32_t *)(row + pair * 8) : 0;
        }
    }
}

/* The lane's share of its r-th row, times `factor`. */
template <int BANDS, int SIZE>
static __device__ __forceinline__ void write_row(head_rows to, sums<BANDS, SIZE> &from, int r,
                                                 float factor) {
    lk_bf16 *row = to.start + own_row(r) * to.stride + own_column(0);
    UNROLLED (pair, SIZE / 8)
        if (own_row(r) < to.count && pair * 8 < to.size)
            *(uint32_t *)(row + pair * 8) =
                narrow_pair(from.at(r, 2 * pair) * factor, from.at(r, 2 * pair + 1) * factor);
}

/* The whole block starts to copy a tile, with zeros for what does not exist. */
template <int ROWS, int SIZE>
static __device__ __forceinline__ void fetch(tile<ROWS, SIZE> &to, head_rows from) {
    constexpr int LANES = SIZE / 8, TOGETHER = WARPS * WARP / LANES;
    int first = (int)threadIdx.x / LANES, column = (int)threadIdx.x % LANES * 8;
    const lk_bf16 *source = from.start + (first * from.stride + column);
    int left = column < from.size ? from.count - first : 0;
    UNROLLED (turn, ROWS / TOGETHER) {
        bool exists = turn * TOGETHER < left;
        copy_async<16>(&to.rows[first + turn * TOGETHER][column], exists ? source : from.start,
                       exists);
        source += TOGETHER * from.stride;
    }
}

/* own * (STEP rows of `streamed` from `first`)' */
template <int STEP, int BANDS, int SIZE, int ROWS>
static __device__ __forceinline__ sums<BANDS, STEP>
score(const operand<BANDS, SIZE> &own, const tile<ROWS, SIZE> &streamed, int first) {
    sums<BANDS, STEP> scores = {};
    int lane = lane_of_thread(), row = first + lane % 8 + lane / 16 * 8, column = lane / 8 % 2 * 8;
    UNROLLED (depth, SIZE / 16) {
        UNROLLED (n, STEP / 16) {
            uint32_t right[4];
            load_matrices(right, &streamed.rows[row + 16 * n][column + 16 * depth]);
            UNROLLED (band, BANDS) {
                multiply_add(scores.tiles[band][2 * n], own.tiles[band][depth], right[0], right[1]);
                multiply_add(scores.tiles[band][2 * n + 1], own.tiles[band][depth], right[2],
                             right[3]);
            }
        }
    }
    return scores;
}

/* total += weights, rounded to bf16, * (STEP rows of `streamed` from `first`) */
template <int STEP, int BANDS, int SIZE, int ROWS>
static __device__ __forceinline__ void mix(sums<BANDS, SIZE> &total, sums<BANDS, STEP> &weights,
                                           const tile<ROWS, SIZE> &streamed, int first) {
    operand<BANDS, STEP> left;
    UNROLLED (r, 2 * BANDS)
        UNROLLED (pair, STEP / 8)
            left.at(r, pair) = narrow_pair(weights.at(r, 2 * pair), weights.at(r, 2 * pair + 1));
    int lane = lane_of_thread(), row = first + lane % 16, column = lane / 16 * 8;
    UNROLLED (depth, STEP / 16) {
        UNROLLED (n, SIZE / 16) {
            uint32_t right[4];
            load_matrices_transposed(right, &streamed.rows[row + 16 * depth][column + 16 * n]);
            UNROLLED (band, BANDS) {
                multiply_add(total.tiles[band][2 * n], left.tiles[band][depth], right[0], right[1]);
                multiply_add(total.tiles[band][2 * n + 1], left.tiles[band][depth], right[2],
                             right[3]);
            }
        }
    }
}

#endif

/* The one source of all kernels. A file in isa/ defines the vector primitives, KERNELS and
 * KERNELS_NAME, and then includes this. */
#ifndef LK_DEVICE_CPU_KERNELS_TABLE_H
#define LK_DEVICE_CPU_KERNELS_TABLE_H

#include "device/cpu/kernels/copy.h"
#include "device/cpu/kernels/flat.h"
#include "device/cpu/kernels/multiply.h"
#include "device/cpu/kernels/rows.h"
#include "device/cpu/kernels/softmax.h"

// NOLINTNEXTLINE(misc-definitions-in-headers): each includer gives it another name
const lk_kernels KERNELS = {
    .name = KERNELS_NAME,
    .panel_columns = PANEL_COLUMNS,
    .reads_in_place = READS_IN_PLACE,
    .multiply = multiply,
    .multiply_streaming = multiply_streaming,
    .copy = copy,
    .transpose = transpose,
    .make_tiles = make_tiles,
    .convert = lk_convert,
    .dot = dot,
    .add_scaled = add_scaled,
    .sum = sum,
    .sum_squares = sum_squares,
    .adamw = adamw,
    .sgd = sgd,
    .norm = norm,
    .norm_backward = norm_backward,
    .rope = rope,
    .activation = activation,
    .activation_backward = activation_backward,
    .exponentiate = exponentiate,
    .weigh_scores = weigh_scores,
    .scale_queries = scale_queries,
    .weigh_scores_backward = weigh_scores_backward,
    .saturate = saturate,
};

#endif

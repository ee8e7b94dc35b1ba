#include "base/tensor_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t lk_tensor_elements(const lk_tensor_spec *tensor) {
    int64_t elements = 1;
    for (int i = 0; i < tensor->dimensions; i++)
        elements *= tensor->shape[i];
    return elements;
}

int64_t lk_table_elements(const lk_tensor_table *table) {
    int64_t elements = 0;
    for (int i = 0; i < table->tensor_count; i++)
        elements += lk_tensor_elements(&table->tensors[i]);
    return elements;
}

lk_shape_text lk_describe_shape(const int64_t *shape, int dimensions) {
    lk_shape_text shown = {"["};
    size_t length = 1;
    for (int i = 0; i < dimensions && i < LK_MAX_DIMENSIONS; i++)
        length += (size_t)snprintf(shown.text + length, sizeof shown.text - length, "%s%" PRId64,
                                   i ? ", " : "", shape[i]);
    shown.text[length] = ']';
    return shown;
}

static lk_status check_tensor(const lk_tensor_spec *tensor, int index, int64_t *room) {
    if (!tensor->name || !*tensor->name)
        return lk_fail(LK_BAD_INPUT, "tensor %d has no name", index);
    if (tensor->dimensions < 0 || tensor->dimensions > LK_MAX_DIMENSIONS)
        return lk_fail(LK_BAD_INPUT, "tensor %s has %d dimensions; the limit is %d", tensor->name,
                       tensor->dimensions, LK_MAX_DIMENSIONS);
    if (tensor->group < 0 || tensor->group >= LK_MAX_TENSORS)
        return lk_fail(LK_BAD_INPUT, "tensor %s is in group %d", tensor->name, tensor->group);
    int64_t elements = 1;
    for (int i = 0; i < tensor->dimensions; i++) {
        if (tensor->shape[i] < 1)
            return lk_fail(LK_BAD_INPUT, "tensor %s has the empty shape %s", tensor->name,
                           lk_describe_shape(tensor->shape, tensor->dimensions).text);
        if (tensor->shape[i] > *room / elements)
            return lk_fail(LK_BAD_INPUT,
                           "with tensor %s the model is over the limit of %" PRId64 " parameters",
                           tensor->name, lk_max_parameters);
        elements *= tensor->shape[i];
    }
    *room -= elements;
    return lk_ok();
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static lk_status copy_tensors(lk_arena *arena, const lk_tensor_table *table,
                              lk_tensor_table *copy) {
    int count = table->tensor_count;
    lk_tensor_spec *tensors = lk_arena_copy(arena, table->tensors, count, sizeof *tensors);
    const char **names = lk_arena_allocate(arena, count, sizeof *names);
    if (!tensors || !names) return lk_out_of_memory();
    int64_t room = lk_max_parameters;
    for (int i = 0; i < count; i++) {
        LK_TRY(check_tensor(&tensors[i], i, &room));
        names[i] = tensors[i].name = lk_arena_format(arena, "%s", tensors[i].name);
        if (!names[i]) return lk_out_of_memory();
    }
    qsort(names, (size_t)count, sizeof *names, compare_names);
    for (int i = 1; i < count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return lk_fail(LK_BAD_INPUT, "two tensors are named %s; declare a tied tensor once",
                           names[i]);
    copy->tensors = tensors;
    copy->tensor_count = count;
    return lk_ok();
}

static lk_status copy_modules(lk_arena *arena, const lk_tensor_table *table,
                              lk_tensor_table *copy) {
    int count = table->modules ? table->module_count : table->tensor_count;
    if (count < 1) return lk_fail(LK_BAD_INPUT, "the list of modules is empty");
    lk_module_spec *modules = lk_arena_allocate(arena, count, sizeof *modules);
    bool *listed = lk_arena_allocate(arena, table->tensor_count, sizeof *listed);
    if (!modules || !listed) return lk_out_of_memory();
    for (int i = 0; i < count; i++) {
        lk_module_spec module = table->modules ? table->modules[i] : (lk_module_spec){&i, 1, false};
        if (module.tensor_count < 1 || !module.tensors)
            return lk_fail(LK_BAD_INPUT, "module %d lists no tensor", i);
        for (int k = 0; k < module.tensor_count; k++) {
            if (module.tensors[k] < 0 || module.tensors[k] >= table->tensor_count)
                return lk_fail(LK_BAD_INPUT, "module %d lists tensor %d, but the table has %d", i,
                               module.tensors[k], table->tensor_count);
            listed[module.tensors[k]] = true;
        }
        module.tensors = lk_arena_copy(arena, module.tensors, module.tensor_count, sizeof(int));
        if (!module.tensors) return lk_out_of_memory();
        modules[i] = module;
    }
    for (int i = 0; i < table->tensor_count; i++)
        if (!listed[i])
            return lk_fail(LK_BAD_INPUT, "no module lists tensor %s", table->tensors[i].name);
    copy->modules = modules;
    copy->module_count = count;
    return lk_ok();
}

lk_status lk_table_copy(lk_arena *arena, const lk_tensor_table *table, lk_tensor_table *copy) {
    if (!table->tensors || table->tensor_count < 1 || table->tensor_count > LK_MAX_TENSORS)
        return lk_fail(LK_BAD_INPUT, "a model needs 1 to %d tensors, not %d", LK_MAX_TENSORS,
                       table->tensors ? table->tensor_count : 0);
    LK_TRY(copy_tensors(arena, table, copy));
    return copy_modules(arena, table, copy);
}

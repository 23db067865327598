/* PyTorch's kernels for lists of tensors, as in its optimizers: see ATen/native/cuda/MultiTensorApply.cuh.
 *
 * Their struct has a row of addresses for each list, and a table of the tensor that each block works on. The
 * columns after the last block's tensor hold stale addresses. */
#include "launches.h"

enum { DEEPEST = 5, BLOCKS = 320, TABLE_BYTES = BLOCKS * (1 + sizeof(int)) };

/* `between` is the size of what lies between the tensors' lengths and the table. */
static bool fits(Kernel *kernel, size_t rows, size_t columns, size_t between, size_t after) {
    size_t table_at = 8 * (rows + 1) * columns + between;
    if (kernel->parameters[0].size != table_at + TABLE_BYTES + after) return false;
    kernel->lists = (Lists){rows, columns, table_at};
    return kernel->has_known_operands = true;
}

static bool find_layout(Kernel *kernel, const char *name) {
    static const size_t columns[DEEPEST] = {110, 64, 48, 36, 30};
    static const size_t beside_scalars[DEEPEST] = {96, 64, 48, 36, 30};
    const char *type = strstr(name, "MetadataI"), *depth = type ? strstr(type, "Li") : NULL;
    size_t rows = depth ? strtoul(depth + 2, NULL, 10) : 0;
    if (!rows || rows > DEEPEST) return false;
    size_t plain = columns[rows - 1], scalars = beside_scalars[rows - 1];
    if (strstr(name, "FusedOptimizerTensorListMetadata")) return fits(kernel, rows, plain, 8 * scalars, 8);
    if (!strstr(name, "ScalarListMetadata")) return fits(kernel, rows, plain, 0, 8);
    return fits(kernel, rows, scalars, 4 * scalars, 0) || fits(kernel, rows, scalars, 8 * scalars, 0);
}

/* In a layout that is not known, an address that one launch wrote may be stale in the next. */
void recognize_lists(Kernel *kernel, const char *name) {
    if (strstr(name, "multi_tensor_apply_kernel") && !find_layout(kernel, name)) kernel->adds_offsets = true;
}

bool is_in_lists(const Lists *lists, size_t word, const uint64_t *words, const LaunchConfig *config) {
    size_t last_block = config->grid_and_block[0] - 1u;
    if (word >= lists->rows * lists->columns || last_block >= BLOCKS) return false;
    return word % lists->columns <= ((const uint8_t *)words)[lists->table_at + last_block];
}

/* What is known of the frameworks' own kernels, by their names and the sizes of their parameters.
 *
 * PyTorch copies whole structs from the stack, so their padding and unused rows hold earlier addresses. Its
 * layouts are in ATen/native/cuda/CUDALoops.cuh, Reduce.cuh and Shape.cu. */
#include "launches.h"

static bool has(const char *name, const char *part) { return strstr(name, part) != NULL; }

/* Such a kernel gets the base of an array, and may touch any part of it. */
static bool indexes(const char *name) {
    static const char *const parts[] = {"index_", "scatter", "_gather", "_take", "_put", "_mask", "choose",
                                        "concat", "getitem", "setitem", "flip", "_slice", "_select",
                                        "_embedding", NULL};
    for (const char *const *part = parts; *part; part++)
        if (has(name, *part)) return true;
    return false;
}

bool may_be_table(const char *name, size_t parameter) {
    /* Where the table's place is known, the read of the indexes still counts. */
    static const struct { const char *part; size_t table; } lookups[] = {
        {"vectorized_gather_kernel", 1}, {"indexSelect", 1}, {"EmbeddingBag_updateOutput", 2},
        {"cupy_take", 0}};
    for (size_t i = 0; i < sizeof lookups / sizeof *lookups; i++)
        if (has(name, lookups[i].part)) return parameter == lookups[i].table;
    /* Inductor names a kernel after its operations. A program's own names promise nothing, and JAX forbids a
     * write to any part of an array that it holds. */
    return (has(name, "_fused_") || has(name, "2at6native") || !strncmp(name, "cupy_", 5)) && indexes(name);
}

/* A concatenation takes its output and then a list, of which it uses as many as its grid has rows. */
bool is_known_input(const Kernel *kernel, size_t word, const uint64_t *words, const LaunchConfig *config) {
    if (kernel->lists.rows) return is_in_lists(&kernel->lists, word, words, config);
    if (kernel->is_concatenation) return word >= 1 && word <= config->grid_and_block[1];
    return kernel->words[word].is_input;
}

/* (int count, functor, char *operands[N], ...) */
static Operands in_array(const Parameter *array) {
    size_t first = array->offset / 8;
    return array->size % 8 || array->size > 64 ? (Operands){0} : (Operands){first, array->size / 8, first};
}

/* A closure of an offset calculator for N operands, the operands, and a functor. */
static Operands in_closure(const Parameter *closure) {
    for (size_t count = 8; count; count--) {
        size_t start = (304 + 100 * count + 7) / 8 * 8, first = (closure->offset + start) / 8;
        if (start + 8 * count <= closure->size) return (Operands){first, count, first};
    }
    return (Operands){0};
}

/* The input and the output are the eighth and the seventh word from the end. */
static Operands in_reduction(const Parameter *reduction) {
    size_t end = (reduction->offset + reduction->size) / 8;
    return (Operands){end - 8, 2, end - 7};
}

void trust_operands(Kernel *kernel) {
    Operands operands = kernel->operands;
    for (size_t i = 0; i < operands.count; i++) kernel->words[operands.first + i].is_trusted = true;
    kernel->words[operands.output].is_output = true;
    kernel->has_known_operands = true;
}

/* A reduction ends with two flags and its number of outputs. */
void confirm_layout(Kernel *kernel, const uint64_t *words) {
    if (!kernel->is_reduction || kernel->has_known_operands) return;
    const uint64_t *operands = words + kernel->operands.first;
    uint64_t tail = operands[7], outputs = tail >> 32;
    bool fits = !(tail & 0xfefe) && (outputs == 1 || outputs == 2);
    if (fits && block_at(operands[0]).size && block_at(operands[1]).size) trust_operands(kernel);
}

/* A reduction's settings and two offset calculators lie before its input, with or without four bytes of
 * padding. The number of threads tells which. */
static bool reduces(const Kernel *kernel, const uint64_t *words, size_t count) {
    enum { INPUTS = 1, OUTPUTS, WIDTH = 11, HEIGHT, THREADS, SETTINGS = 16, CALCULATOR_BYTES = 404 + 504 };
    uint32_t settings[SETTINGS];
    size_t input_at = 8 * kernel->operands.first, nearest = sizeof settings + CALCULATOR_BYTES;
    for (size_t back = nearest; back <= smaller(nearest + 4, input_at); back += 4) {
        memcpy(settings, (const char *)words + input_at - back, sizeof settings);
        if (settings[THREADS] > 1 && settings[WIDTH] * settings[HEIGHT] == settings[THREADS])
            return (uint64_t)settings[INPUTS] * settings[OUTPUTS] == count;
    }
    return false;
}

/* CuPy's array is its address, its length, its shape and its strides. A stride of 0 repeats elements. */
static bool is_whole_cupy_array(const Kernel *kernel, size_t word, const uint64_t *words, size_t count) {
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        Parameter array = kernel->parameters[i];
        if (array.offset != 8 * word || array.size < 16 || words[word + 1] != count) continue;
        for (size_t field = 2; field < array.size / 8; field++)
            if (!words[word + field]) return false;
        return true;
    }
    return false;
}

bool has_known_reads(const Kernel *kernel) { return kernel->is_elementwise || kernel->is_cub_reduction; }

bool reads_elements(const Kernel *kernel, size_t word, const uint64_t *words, size_t count) {
    if (kernel->is_cub_reduction) return !word && (uint32_t)words[2] == count;
    if (kernel->is_reduction) return reduces(kernel, words, count);
    if (kernel->operands.count) return kernel->is_contiguous && (uint32_t)words[0] == count;
    return is_whole_cupy_array(kernel, word, words, count);
}

bool recognize(Kernel *kernel, const char *name) {
    const Parameter *parameters = kernel->parameters;
    size_t count = kernel->parameter_count;
    if (!strncmp(name, "cupy_", 5)) kernel->is_elementwise = !indexes(name);
    /* XLA times the candidates for a kernel behind this one: see its delay_kernel_cuda.cu.cc. */
    kernel->waits_for_host = has(name, "stream_executor") && has(name, "DelayKernel");
    /* CuPy's sums: (input, output, length, ...). */
    bool is_cubs = has(name, "18DeviceReduceKernel") || has(name, "28DeviceReduceSingleTileKernel");
    kernel->is_cub_reduction = is_cubs && count > 2 && parameters[2].offset == 16;
    recognize_lists(kernel, name);
    if (!has(name, "2at6native")) return false;
    kernel->is_concatenation = has(name, "CatArrayBatchedCopy") && count > 1 && parameters[1].offset == 8;
    bool is_loop = has(name, "elementwise_kernel") && !indexes(name);
    if (is_loop && count >= 3) kernel->operands = in_array(&parameters[2]);
    kernel->is_contiguous = kernel->operands.count && !has(name, "16OffsetCalculator");
    if (is_loop && count == 2) kernel->operands = in_closure(&parameters[1]);
    kernel->is_reduction = has(name, "13reduce_kernel") && count == 1 && parameters[0].size >= 64;
    if (kernel->is_reduction) kernel->operands = in_reduction(&parameters[0]);
    if (!kernel->operands.count) return false;
    kernel->is_elementwise = true;
    /* The other two layouts are guesses, until a launch bears them out. */
    if (count >= 3) trust_operands(kernel);
    return true;
}
